package output

import "strconv"

// ExitStatus ends the command without a message, since all has been said.
type ExitStatus int

// ErrBlocked means that something is blocked or has failed.
const ErrBlocked ExitStatus = 2

func (s ExitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }
