//go:build !linux

package install

// listener returns the process that listens at an endpoint, which only Linux tells us.
func listener(endpoint) process { return 0 }
