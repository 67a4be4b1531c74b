package control

import (
	"cmp"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// opCopy is the name under which an [OpCreate] with a content source has its timeout.
const opCopy Op = "copy"

// validateTimeout is short because a volume has one call in flight, so an attach waits
// for a validation that hangs.
const validateTimeout = 2 * time.Second

func (c *Core) timeout(plugin structs.PluginID, op Op) time.Duration {
	var own time.Duration
	if c.cfg.Timeout != nil {
		own = c.cfg.Timeout(plugin, cmp.Or(op.kind().timedAs, op))
	}
	if op == OpValidate {
		return cmp.Or(own, min(validateTimeout, c.cfg.CallTimeout))
	}
	return cmp.Or(own, c.cfg.CallTimeout)
}

// settleTime is how long after its start such a call may take effect. A longer timeout
// adds to it. A shorter one takes nothing off, since it doesn't make the storage faster.
func (c *Core) settleTime(plugin structs.PluginID, op Op) time.Duration {
	return c.cfg.SettleTime + max(c.timeout(plugin, op)-c.cfg.CallTimeout, 0)
}

func (v volumeRow) createOp() Op {
	if v.Spec.Source != (structs.ContentSource{}) {
		return opCopy
	}
	return OpCreate
}

func (v volumeRow) settleTime(c *Core) time.Duration {
	return c.settleTime(v.Spec.Plugin, v.createOp())
}

func (s snapshotRow) settleTime(c *Core) time.Duration { return c.settleTime(s.Plugin, OpSnapshot) }

func (a attachmentRow) settleTime(c *Core) time.Duration {
	return max(c.settleTime(a.Plugin, OpAttach), c.settleTime(a.Plugin, OpDetach))
}

func (c *Core) timeoutOf(t task, plugin structs.PluginID) time.Duration {
	if create, ok := t.(createVolume); ok {
		return c.timeout(plugin, create.createOp())
	}
	return c.timeout(plugin, t.op())
}
