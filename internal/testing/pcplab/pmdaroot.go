package pcplab

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"
)

// Pmdaroot returns the pmcd.conf line of PCP's root agent, which must come first.
// It is pointed away from the machine's containers: see [Tree.AddContainer].
// It refuses to run as any user but root, so for others the test is skipped.
func (tr *Tree) Pmdaroot(t testing.TB) string {
	t.Helper()
	if os.Getuid() != 0 {
		t.Skip("pmdaroot runs only as root")
	}
	program, err := tr.PCP.Shipped("root", "pmdaroot")
	Check(t, err)
	for _, name := range []string{"DOCKER_DIR", "LXC_DIR", "PODMAN_DATADIR", "PODMAN_RUNDIR"} {
		tr.Setenv("PCP_"+name, tr.Path("engines", name))
	}
	return Pipe("root", 1, program)
}

// AddContainer makes the tree's pmdaroot take a process for a running Docker
// container, by writing the state file that Docker would. It returns the id.
func (tr *Tree) AddContainer(t testing.TB, name string, pid int) string {
	t.Helper()
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	tr.WriteFile(t, "engines/DOCKER_DIR/containers/"+id+"/config.v2.json",
		fmt.Sprintf(`{"State":{"Running":true,"Paused":false,"Restarting":false,"Pid":%d},"ID":%q,"Name":%q}`, pid, id, "/"+name))
	return id
}
