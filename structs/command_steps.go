package structs

// ReportSteps carries many commands of a node or a controller in one entry. They are applied
// in order, each as if it were an entry of its own, and so one may fail while the others take
// effect. If any fails, the result is a [*PartialError]. It needs level 2.
type ReportSteps struct {
	Steps []ReportedStep `json:"steps" level:"2,always"`
}

// validate leaves the commands themselves alone, since one that is invalid must fail by itself.
func (c *ReportSteps) validate() error {
	return validateEach(c.Steps, func(s *ReportedStep) error {
		alone, _ := stepOf(s.Command())
		return require(alone == *s, "a step holds more than one command")
	})
}
