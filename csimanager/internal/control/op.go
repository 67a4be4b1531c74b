package control

// Known reports whether this build can make the call. A newer leader may ask for others.
func (op Op) Known() bool {
	switch op {
	case OpAnnounce, OpAttach, OpDetach, OpCreate, OpDelete, OpValidate, OpExpand, OpSnapshot, OpDeleteSnapshot, OpCapacity, OpList:
		return true
	}
	return false
}
