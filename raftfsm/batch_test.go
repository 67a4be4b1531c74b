package raftfsm

import (
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

func TestLargeRequestIsReplicatedInBatches(t *testing.T) {
	data := make([]byte, 2*batchBytes)
	request := raft.AppendEntriesRequest{PrevLogEntry: 10, PrevLogTerm: 10, LeaderCommitIndex: 15}
	for i, size := range []int{batchBytes / 2, batchBytes / 2, 1, 2 * batchBytes, 1, 1} {
		request.Entries = append(request.Entries, &raft.Log{Index: uint64(11 + i), Term: uint64(11 + i), Data: data[:size]})
	}
	type batch struct{ after, afterTerm, entries, commit uint64 }
	all := []batch{{10, 10, 2, 12}, {12, 12, 1, 13}, {13, 13, 1, 14}, {14, 14, 2, 15}}
	for name, c := range map[string]struct {
		pipelined bool
		accepted  int
		want      []batch
	}{
		"accepted":  {false, 4, all},
		"refused":   {false, 1, all[:2]},
		"pipelined": {true, 1, all[:1]},
	} {
		t.Run(name, func(t *testing.T) {
			_, leader := raft.NewInmemTransport("")
			address, follower := raft.NewInmemTransport("")
			leader.Connect(address, follower)
			sent, response, ended := request, new(raft.AppendEntriesResponse), make(chan error, 1)
			go func() {
				if !c.pipelined {
					ended <- batchingTransport{leader}.AppendEntries("", address, &sent, response)
					return
				}
				pipeline := must(batchingTransport{leader}.AppendEntriesPipeline("", address))
				defer pipeline.Close()
				ended <- must(pipeline.AppendEntries(&sent, response)).Error()
			}()
			var got []batch
			for running := true; running; {
				select {
				case rpc := <-follower.Consumer():
					r := rpc.Command.(*raft.AppendEntriesRequest)
					got = append(got, batch{r.PrevLogEntry, r.PrevLogTerm, uint64(len(r.Entries)), r.LeaderCommitIndex})
					rpc.Respond(&raft.AppendEntriesResponse{Success: len(got) <= c.accepted}, nil)
				case err := <-ended:
					check(t, err)
					running = false
				}
			}
			if !slices.Equal(got, c.want) || response.Success != (len(got) == c.accepted) {
				t.Errorf("sent %v with success %t, want %v", got, response.Success, c.want)
			}
			if c.pipelined && len(sent.Entries) != 2 {
				t.Errorf("raft would take %d entries for sent", len(sent.Entries))
			}
		})
	}
}
