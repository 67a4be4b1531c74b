package local

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/structs"
)

// TimeoutFlag holds --plugin-timeout.
type TimeoutFlag struct{ texts []string }

// AddFlags adds --plugin-timeout.
func (f *TimeoutFlag) AddFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.texts, "plugin-timeout", nil,
		"how long some CSI calls may take, as `PLUGIN:CALL=DURATION` with * for all, such as disk:copy=1h")
}

// Parse returns the timeouts. It refuses one for a call that this process doesn't make.
func (f *TimeoutFlag) Parse(controller, node bool) (timeouts csimanager.Timeouts, err error) {
	for _, text := range f.texts {
		calls, length, _ := strings.Cut(text, "=")
		colon := strings.LastIndexByte(calls, ':')
		duration, err := time.ParseDuration(length)
		if err != nil || colon < 1 || colon == len(calls)-1 {
			return nil, fmt.Errorf("--plugin-timeout %q is not of the form PLUGIN:CALL=DURATION, as in disk:copy=1h", text)
		}
		t := csimanager.Timeout{Duration: duration}
		if plugin := calls[:colon]; plugin != "*" {
			t.Plugin = structs.PluginID(plugin)
		}
		if call := calls[colon+1:]; call != "*" {
			t.Call = csimanager.CallKind(call)
		}
		timeouts = append(timeouts, t)
		switch err := timeouts.Validate(); {
		case err != nil:
			return nil, fmt.Errorf("--plugin-timeout %q: %w", text, err)
		case t.Call.OnNode() && !node:
			return nil, fmt.Errorf("--plugin-timeout %q is for a node's call; give it to the agents", text)
		case t.Call != "" && !t.Call.OnNode() && !controller:
			return nil, fmt.Errorf("--plugin-timeout %q is for a controller's call; give it to the servers", text)
		}
	}
	return timeouts, nil
}
