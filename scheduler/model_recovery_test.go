package scheduler_test

import (
	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/internal/testkit/model"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// recovery is what the twins keep for fences and restores.
type recovery struct {
	backup      *state.Snapshot
	modelBackup *model.Cluster
	epoch       structs.Epoch
	// delayed holds the rejoins that nodes have sent, and that may arrive at any time.
	delayed []rejoin
}

// rejoin is one message, as the store and the model each number it.
type rejoin struct {
	command   structs.Rejoin
	challenge int
}

// mountAll gives a fence something to act on.
func (w *twins) mountAll(*rapid.T) {
	for _, a := range w.model.Allocations {
		w.tryMount(a.Owner.ID)
		w.model.Mount(a.Owner.ID)
	}
}

func (w *twins) fence(t *rapid.T) {
	node := w.drawModelNode(t)
	if len(w.model.Allocations) > 0 && !rarely(t, "any node") {
		node = w.model.Node(oneOf(t, "allocation", w.model.Allocations...).Node)
	}
	reason := oneOf(t, "reason", structs.FenceTimeout, structs.FenceOperator, structs.FenceOff)
	w.expect(t, &structs.FenceNode{Node: node.ID, Reason: reason}, w.model.Fence(node, reason))
}

// rejoin has the nodes clean up. Some of their messages are late, and so meet a later
// fence or restore.
func (w *twins) rejoin(t *rapid.T) {
	arriving, slow := w.delayed, w.drawModelNode(t)
	w.delayed = nil
	for _, node := range w.model.Nodes {
		if node.Challenge == 0 {
			continue
		}
		message := rejoin{structs.Rejoin{Node: node.ID, Challenge: w.Snapshot().Node(node.ID).Node().Challenge}, node.Challenge}
		if node == slow && rapid.Bool().Draw(t, "late") {
			w.delayed = append(w.delayed, message)
		} else {
			arriving = append(arriving, message)
		}
	}
	for _, message := range arriving {
		// A restore may have dropped the node.
		if node := w.model.Node(message.command.Node); node != nil {
			w.expect(t, &message.command, w.model.Rejoin(node, message.challenge))
		}
	}
}

func (w *twins) backUpOrRestore(t *rapid.T) {
	if w.backup == nil || rapid.Bool().Draw(t, "new backup") {
		w.backup, w.modelBackup = w.Snapshot(), w.model.Backup()
		if rapid.Bool().Draw(t, "keep for later") {
			return
		}
	}
	// An epoch must exceed every generation that the lost history has used.
	w.epoch += 1 << 20
	w.Restore(w.backup)
	w.do(&structs.MarkRestored{Epoch: w.epoch})
	w.model.Restore(w.modelBackup)
}
