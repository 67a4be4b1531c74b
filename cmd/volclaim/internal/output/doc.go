// Package output is all that the command shows: results as tables or JSON on standard
// output, messages and logs on standard error, and the exit status. Names come from users'
// files and from plugins, so text passes through [Printable] on its way to a terminal.
package output
