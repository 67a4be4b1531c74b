package voter

import (
	"errors"
	"testing"
)

var (
	ours   = NewGroup("ours", 2)
	leader = Introduction{Directory: "leader", Group: ours, Standing: Voting}
)

func TestEmptyServerJoinsOnlyAsAFounderOrByItsOwnGrant(t *testing.T) {
	with := func(change func(*Introduction)) *Introduction {
		from := leader
		change(&from)
		return &from
	}
	granted := Admission{Term: 3, Index: 40}
	for name, c := range map[string]struct {
		message Message
		want    *Admission
	}{
		"a plain leader":                {Message{From: &leader, Term: 3, Committed: 40}, nil},
		"a founder that knew it":        {Message{From: with(func(i *Introduction) { i.Founders = []DirectoryID{"new"} }), Vote: true}, &Admission{}},
		"a founder of its lost disk":    {Message{From: with(func(i *Introduction) { i.Founders = []DirectoryID{"lost"} }), Vote: true}, nil},
		"its own grant":                 {Message{From: with(func(i *Introduction) { i.Grant = &Grant{"new", granted} })}, &granted},
		"its lost disk's grant":         {Message{From: with(func(i *Introduction) { i.Grant = &Grant{"lost", granted} })}, nil},
		"the first release's entries":   {Message{From: &Introduction{}, Term: 3, Committed: 40}, &granted},
		"the first release's candidate": {Message{From: &Introduction{}, Term: 3, Vote: true}, nil},
	} {
		got := (&Identity{Directory: "new"}).Join(c.message)
		if (got == nil) != (c.want == nil) || got != nil && (*got.Admission != *c.want || got.Group != c.message.From.Group) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAdmittedServerVotesOnlyOnceItHasCaughtUp(t *testing.T) {
	id := Identity{Directory: "new", Group: ours, Admission: &Admission{Term: 3, Index: 40}}
	for name, c := range map[string]struct {
		message   Message
		lastIndex uint64
		want      error
	}{
		"entries":                    {Message{From: &leader, Term: 3}, 0, nil},
		"a deposed leader's entries": {Message{From: &leader, Term: 2}, 0, errNotAdmitted},
		"a vote too early":           {Message{From: &leader, Term: 4, Vote: true}, 39, errNoVote},
		"a vote":                     {Message{From: &leader, Term: 4, Vote: true}, 40, nil},
		"another cluster's entries":  {Message{From: &Introduction{Directory: "x", Group: NewGroup("theirs", 2), Standing: Voting}, Term: 9}, 40, ErrForeign},
		"the first release's":        {Message{From: &Introduction{}, Term: 9}, 40, ErrForeign},
	} {
		if err := id.Check(c.message, c.lastIndex); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestUpgradedGroupAcceptsAServerThatHasYetToLearnItsID(t *testing.T) {
	upgraded := Group{ID: "ours"}
	if upgraded.Differs(NewGroup("unused", 1)) || !upgraded.Differs(Group{ID: "theirs"}) {
		t.Error("only another ID makes another group here")
	}
}
