package raftfsm

import (
	"sync"

	"github.com/hashicorp/raft"
)

// The cache is within both limits, but for a newest entry that is larger by itself.
const (
	cacheEntries = 1024
	cacheBytes   = 16 << 20
)

// logCache keeps the newest entries in memory, since replication and the FSM read
// each just after it is written. Raft's own cache counts only entries, and so can
// hold gigabytes.
type logCache struct {
	raft.LogStore

	mu sync.RWMutex
	// entries have consecutive indexes.
	entries []*raft.Log
	bytes   int64
}

func entryBytes(log *raft.Log) int64 { return int64(len(log.Data) + len(log.Extensions)) }

func (c *logCache) GetLog(index uint64, log *raft.Log) error {
	if cached := c.find(index); cached != nil {
		*log = *cached
		return nil
	}
	return c.LogStore.GetLog(index, log)
}

func (c *logCache) find(index uint64) *raft.Log {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if len(c.entries) == 0 || index < c.entries[0].Index || index > c.newest() {
		return nil
	}
	return c.entries[index-c.entries[0].Index]
}

func (c *logCache) newest() uint64 { return c.entries[len(c.entries)-1].Index }

func (c *logCache) StoreLog(log *raft.Log) error { return c.StoreLogs([]*raft.Log{log}) }

func (c *logCache) StoreLogs(logs []*raft.Log) error {
	if err := c.LogStore.StoreLogs(logs); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, log := range logs {
		// The log skips ahead after a snapshot from the leader.
		if len(c.entries) > 0 && log.Index != c.newest()+1 {
			c.entries, c.bytes = nil, 0
		}
		c.entries, c.bytes = append(c.entries, log), c.bytes+entryBytes(log)
		for len(c.entries) > cacheEntries || len(c.entries) > 1 && c.bytes > cacheBytes {
			c.bytes -= entryBytes(c.entries[0])
			c.entries[0], c.entries = nil, c.entries[1:]
		}
	}
	return nil
}

func (c *logCache) DeleteRange(from, to uint64) error {
	c.mu.Lock()
	if len(c.entries) > 0 && to >= c.entries[0].Index {
		c.entries, c.bytes = nil, 0
	}
	c.mu.Unlock()
	return c.LogStore.DeleteRange(from, to)
}
