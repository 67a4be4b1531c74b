// Package csifault stands between a test's CSI caller and a real plugin, to inject faults and to judge the caller.
//
//	var calls csifault.Recorder
//	proxy := csifault.Start(t, plugin.Endpoint(), &calls)
//	proxy.On(csifault.Attach, 1, csifault.DropReply())
//	proxy.On(csifault.Stage, csifault.Every, csifault.Fail(codes.Aborted))
//	… point the caller at proxy.Endpoint() …
//	if err := calls.CheckUndone(); err != nil {
//		t.Error(err)
//	}
//
// The proxy never answers for the plugin except to inject a fault, and a call that it let through runs to its end
// even if the caller gives up. The recorder judges a caller only by what that caller could know.
//
// Everything here is safe for concurrent use. The package imports nothing of this module.
package csifault
