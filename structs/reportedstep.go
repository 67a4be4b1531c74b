package structs

// ReportedStep holds at most one command. An empty one changes nothing, and shows only
// that the entry has been committed.
type ReportedStep struct {
	BeginPublish    *BeginPublish    `json:"begin_publish,omitempty"`
	FinishPublish   *FinishPublish   `json:"finish_publish,omitempty"`
	FailClaim       *FailClaim       `json:"fail_claim,omitempty"`
	FinishUnpublish *FinishUnpublish `json:"finish_unpublish,omitempty"`
	FinishUnstage   *FinishUnstage   `json:"finish_unstage,omitempty"`
	BeginAttach     *BeginAttach     `json:"begin_attach,omitempty"`
	FinishAttach    *FinishAttach    `json:"finish_attach,omitempty"`
	FinishDetach    *FinishDetach    `json:"finish_detach,omitempty"`
	FailAttachment  *FailAttachment  `json:"fail_attachment,omitempty"`
	BeginCreate     *BeginCreate     `json:"begin_create,omitempty"`
	FinishCreate    *FinishCreate    `json:"finish_create,omitempty"`
	FinishValidate  *FinishValidate  `json:"finish_validate,omitempty"`
	FinishDelete    *FinishDelete    `json:"finish_delete,omitempty"`
	FailVolume      *FailVolume      `json:"fail_volume,omitempty"`
}

// stepOf returns the step that holds a command, or false if none can.
func stepOf(command Command) (step ReportedStep, ok bool) {
	switch c := command.(type) {
	case *BeginPublish:
		step.BeginPublish = c
	case *FinishPublish:
		step.FinishPublish = c
	case *FailClaim:
		step.FailClaim = c
	case *FinishUnpublish:
		step.FinishUnpublish = c
	case *FinishUnstage:
		step.FinishUnstage = c
	case *BeginAttach:
		step.BeginAttach = c
	case *FinishAttach:
		step.FinishAttach = c
	case *FinishDetach:
		step.FinishDetach = c
	case *FailAttachment:
		step.FailAttachment = c
	case *BeginCreate:
		step.BeginCreate = c
	case *FinishCreate:
		step.FinishCreate = c
	case *FinishValidate:
		step.FinishValidate = c
	case *FinishDelete:
		step.FinishDelete = c
	case *FailVolume:
		step.FailVolume = c
	}
	return step, step != ReportedStep{}
}

// Command returns the step's command, or nil if it is empty.
func (s *ReportedStep) Command() Command {
	for _, command := range [...]Command{
		orNil(s.BeginPublish), orNil(s.FinishPublish), orNil(s.FailClaim), orNil(s.FinishUnpublish), orNil(s.FinishUnstage),
		orNil(s.BeginAttach), orNil(s.FinishAttach), orNil(s.FinishDetach), orNil(s.FailAttachment),
		orNil(s.BeginCreate), orNil(s.FinishCreate), orNil(s.FinishValidate), orNil(s.FinishDelete), orNil(s.FailVolume),
	} {
		if command != nil {
			return command
		}
	}
	return nil
}

// orNil keeps a nil pointer from becoming a command that isn't nil.
func orNil[C interface {
	Command
	comparable
}](command C) Command {
	var none C
	if command == none {
		return nil
	}
	return command
}
