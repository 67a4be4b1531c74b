package structs

import (
	"cmp"
	"strings"
)

// Failure is the last error of a step that has yet to succeed.
type Failure struct {
	// Code is [CodePluginError] or [CodeMountNotVisible].
	Code Code `json:"code"`
	// Message must hold no secret. It is stored as printable text.
	Message  string `json:"message"`
	Attempts int    `json:"attempts,omitempty"`
	// RetryAt is when the step is tried again. It is zero if that is never.
	RetryAt Timestamp `json:"retry_at,omitempty"`
	// Final means that the step is expected to fail until its input changes, so nobody
	// should wait for it. Some plugins give such errors for states that pass, so the
	// controller tries again at long intervals where that is safe.
	Final bool `json:"final,omitempty"`
	// NotFound means that the plugin has answered a controller's call with NOT_FOUND: it
	// doesn't know the disk, the node or the source. It is never set at level 1.
	NotFound bool `json:"not_found,omitempty" level:"2"`
}

func (f *Failure) Error() string { return string(f.Code) + ": " + f.Message }

const maxMessageBytes = 2048

// Printable returns a copy whose message is bounded and safe to show, whatever
// a plugin has put in it.
func (f Failure) Printable() *Failure {
	if len(f.Message) > maxMessageBytes {
		f.Message = strings.ToValidUTF8(f.Message[:maxMessageBytes], "") + "…"
	}
	f.Message = strings.Map(func(r rune) rune {
		if isGraphic(r) {
			return r
		}
		return ' '
	}, f.Message)
	return &f
}

func (f *Failure) validate() error {
	return cmp.Or(checkID("the failure's code", f.Code),
		checkOneOf("the failure's code", f.Code, CodePluginError, CodeMountNotVisible))
}
