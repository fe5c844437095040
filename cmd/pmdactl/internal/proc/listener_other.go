//go:build !linux

package proc

// Listener returns the process that listens at the endpoint, which only Linux tells us.
func (Endpoint) Listener() Process { return 0 }
