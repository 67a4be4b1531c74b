package raftfsm

import "github.com/hashicorp/raft"

// batchBytes limits the entries in one request to a follower. An entry that is
// larger goes alone.
const batchBytes = 4 << 20

// batchingTransport limits replication in bytes, where raft counts only entries.
// A follower holds several copies of a request while it stores it, and must
// answer within the transport's timeout.
type batchingTransport struct{ transport }

// AppendEntries sends a large request as several, and stops at the first that
// fails. Raft then starts over, and the follower skips what it already has.
func (t batchingTransport) AppendEntries(id raft.ServerID, target raft.ServerAddress,
	request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse,
) error {
	for rest := *request; ; {
		batch := firstBatch(rest)
		err := t.transport.AppendEntries(id, target, &batch, response)
		if err != nil || !response.Success || len(batch.Entries) == len(rest.Entries) {
			return err
		}
		last := batch.Entries[len(batch.Entries)-1]
		rest.PrevLogEntry, rest.PrevLogTerm, rest.Entries = last.Index, last.Term, rest.Entries[len(batch.Entries):]
		*response = raft.AppendEntriesResponse{}
	}
}

func (t batchingTransport) AppendEntriesPipeline(id raft.ServerID, target raft.ServerAddress) (raft.AppendPipeline, error) {
	pipeline, err := t.transport.AppendEntriesPipeline(id, target)
	if err != nil {
		return nil, err
	}
	return batchingPipeline{pipeline}, nil
}

type batchingPipeline struct{ raft.AppendPipeline }

// AppendEntries shortens the request in place, and raft goes on after the last
// entry that is left in it. To send several here could block for ever, because
// raft stops reading responses at the first refusal.
func (p batchingPipeline) AppendEntries(request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	*request = firstBatch(*request)
	return p.AppendPipeline.AppendEntries(request, response)
}

// firstBatch returns the request with only the entries that fit in one batch.
func firstBatch(request raft.AppendEntriesRequest) raft.AppendEntriesRequest {
	var size int64
	for i, log := range request.Entries {
		if size += entryBytes(log); size > batchBytes && i > 0 {
			request.Entries = request.Entries[:i]
			// What the follower holds after the batch may be another leader's.
			request.LeaderCommitIndex = min(request.LeaderCommitIndex, log.Index-1)
			break
		}
	}
	return request
}
