package sim

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/volclaim/volclaim/internal/voter"
	"github.com/volclaim/volclaim/structs"
)

// server is what one of three raft servers has in its data directory. An entry commits
// in one step here, so a log is a prefix of its group's, and its length says all.
type server struct {
	id     *voter.Identity
	term   structs.Term
	length uint64
}

func (l *log) emptyServer() *server {
	return &server{id: &voter.Identity{Directory: voter.DirectoryID(strconv.Itoa(l.random.Int()))}}
}

// found begins a raft group on empty directories.
func (l *log) found(at structs.Level) {
	l.group = voter.NewGroup(voter.GroupID(strconv.Itoa(l.random.Int())), at)
	l.term, l.committed = 0, 0
	for i := range l.servers {
		l.servers[i] = l.emptyServer()
		l.servers[i].id.Group, l.servers[i].id.Admission = l.group, &voter.Admission{}
	}
}

func (s *server) standing() voter.Standing { return s.id.Standing(s.length) }

func (s *server) message(term structs.Term, vote bool) voter.Message {
	from := &voter.Introduction{Directory: s.id.Directory, Group: s.id.Group, Standing: s.standing()}
	return voter.Message{From: from, Term: uint64(term), Vote: vote}
}

// quorum returns a server that takes the message, and so makes a majority with the
// sender, or nil. The third isn't told, which keeps some server behind most of the time.
func (l *log) quorum(sender *server, m voter.Message) *server {
	for _, i := range l.random.Perm(len(l.servers)) {
		s := l.servers[i]
		raftAgrees := m.Term >= uint64(s.term)
		if m.Vote {
			raftAgrees = m.Term > uint64(s.term) && sender.length >= s.length
		}
		if s != sender && s.id.Check(m, s.length) == nil && raftAgrees {
			return s
		}
	}
	return nil
}

// campaign lets one server stand, and returns it if it wins. As with raft's pre-vote,
// one that can't win raises no term.
func (l *log) campaign() *server {
	candidate := pick(l.world, l.servers[:]...)
	term := candidate.term + 1
	supporter := l.quorum(candidate, candidate.message(term, true))
	if candidate.standing() != voter.Voting || supporter == nil {
		return nil
	}
	if candidate.id.Group != l.group || candidate.length < l.committed {
		l.fail(checkDurability, "a server of group %v is elected with %d entries, and group %v has acknowledged %d",
			candidate.id.Group, candidate.length, l.group, l.committed)
	}
	l.term, candidate.term, supporter.term = term, term, term
	return candidate
}

// replicate reports whether a majority takes one more entry from a leader.
func (l *log) replicate(from *leader) bool {
	own := from.server
	follower := l.quorum(own, own.message(from.term, false))
	if follower == nil || own.term != from.term || !slices.Contains(l.servers[:], own) {
		return false
	}
	if from != l.leader {
		l.fail(checkDurability, "%v commits an entry that its successor lacks", from)
	}
	l.committed++
	own.length, follower.length, follower.term = l.committed, l.committed, from.term
	return true
}

// wipe empties a server's directory. Without a quorum of the others, the cluster would
// need a restore.
func (l *log) wipe(i int) {
	if l.leader != nil && l.leader.server == l.servers[i] {
		l.depose(0)
	}
	l.say(fmt.Sprint("server", i+1), "starts on an empty directory")
	l.servers[i] = l.emptyServer()
	l.admit(l.servers[i])
}

// admit does as raftfsm's leader does: it commits an entry, and then sends a grant.
func (l *log) admit(s *server) {
	l.every(l.outage, func() bool {
		if l.leader == nil || !l.replicate(l.leader) {
			return true
		}
		m := l.leader.server.message(l.term, false)
		m.From.Grant = &voter.Grant{Directory: s.id.Directory, Admission: voter.Admission{Term: m.Term, Index: l.committed}}
		s.id, s.term = s.id.Join(m), l.term
		l.note("empty server admitted")
		return false
	})
}

func (l *log) allVote() bool {
	return !slices.ContainsFunc(l.servers[:], func(s *server) bool { return s.standing() != voter.Voting || s.id.Group != l.group })
}
