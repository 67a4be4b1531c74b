package local

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/structs"
)

// TimeoutFlag holds --plugin-timeout, which may be given many times.
type TimeoutFlag struct {
	texts    []string
	timeouts csimanager.Timeouts
}

// AddFlags adds --plugin-timeout.
func (f *TimeoutFlag) AddFlags(cmd *cobra.Command) {
	cmd.Flags().Var(f, "plugin-timeout", "how long some CSI calls may take, as `PLUGIN:CALL=DURATION` with * for all, such as disk:copy=1h")
}

// Type implements pflag.Value.
func (*TimeoutFlag) Type() string { return "stringArray" }

func (f *TimeoutFlag) String() string { return strings.Join(f.texts, ",") }

// Set adds one timeout.
func (f *TimeoutFlag) Set(text string) error {
	calls, length, _ := strings.Cut(text, "=")
	colon := strings.LastIndexByte(calls, ':')
	duration, err := time.ParseDuration(length)
	if err != nil || colon < 1 || colon == len(calls)-1 {
		return errors.New("it is not of the form PLUGIN:CALL=DURATION, as in disk:copy=1h")
	}
	t := csimanager.Timeout{Duration: duration}
	if plugin := calls[:colon]; plugin != "*" {
		t.Plugin = structs.PluginID(plugin)
	}
	if call := calls[colon+1:]; call != "*" {
		t.Call = csimanager.CallKind(call)
	}
	f.texts, f.timeouts = append(f.texts, text), append(f.timeouts, t)
	return f.timeouts.Validate()
}

// ForServer returns the timeouts. It refuses one for a call that only nodes make.
func (f *TimeoutFlag) ForServer() (csimanager.Timeouts, error) {
	if at := slices.IndexFunc(f.timeouts, func(t csimanager.Timeout) bool { return t.Call.OnNode() }); at >= 0 {
		return nil, fmt.Errorf("--plugin-timeout %q is for a node's call; give it to the agents", f.texts[at])
	}
	return f.timeouts, nil
}

// ForAgent returns the timeouts. It refuses one for a call that only the controller makes.
func (f *TimeoutFlag) ForAgent() (csimanager.Timeouts, error) {
	if at := slices.IndexFunc(f.timeouts, func(t csimanager.Timeout) bool { return t.Call != "" && !t.Call.OnNode() }); at >= 0 {
		return nil, fmt.Errorf("--plugin-timeout %q is for a controller's call; give it to the servers", f.texts[at])
	}
	return f.timeouts, nil
}
