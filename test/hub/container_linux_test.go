package hub

import (
	"context"
	"os/exec"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// testWithoutAccounts runs a service in a user namespace that maps neither root nor the hub's user.
func (h host) testWithoutAccounts(t *testing.T) {
	only := []syscall.SysProcIDMap{{ContainerID: 1000, HostID: 61001, Size: 1}}
	attr := func() *syscall.SysProcAttr {
		attr := user(1000)
		attr.Cloneflags, attr.UidMappings, attr.GidMappings, attr.GidMappingsEnableSetgroups = syscall.CLONE_NEWUSER, only, only, true
		return attr
	}
	probe := exec.CommandContext(context.Background(), pcplab.NeedTool(t, "true"))
	if probe.SysProcAttr = attr(); probe.Run() != nil {
		t.Skip("this machine allows no user namespace")
	}
	h.startAs(t, attr(), "-name", "boxed")
	h.Await(t, "value 7", "pminfo", "-f", "hub.boxed.size")
}
