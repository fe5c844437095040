package platforms

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// unoptimised is quick to compile.
const unoptimised = "-gcflags=all=-N -l -dwarf=false"

// goForS390X runs the go command for the one architecture of the release that is big-endian.
func goForS390X(t *testing.T, command string, args ...string) string {
	t.Helper()
	root := pcplab.ModuleRoot(t)
	cmd := exec.CommandContext(t.Context(), "go", append([]string{command, unoptimised}, args...)...)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "GOARCH=s390x", "CGO_ENABLED=0", "GOGC=400")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func needQEMU(t *testing.T) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("qemu-user is for Linux")
	}
	qemu := pcplab.NeedPrograms(t, "qemu")
	var libraries string
	for _, setting := range qemu.Env(nil) {
		if strings.HasPrefix(setting, "LD_LIBRARY_PATH=") {
			libraries = setting
		}
	}
	script := t.TempDir() + "/qemu"
	pcplab.Check(t, pcplab.WriteExecutable(script, "#!/bin/sh\n"+libraries+" exec "+qemu.Path("qemu-s390x")+` "$@"`+"\n", 0o755))
	return script
}

func TestCodecAndAgentTestsOnS390X(t *testing.T) {
	t.Parallel()
	packages := []string{"./internal/protocol/pdu", "./examples/jobs", "./pmdatest"}
	out := goForS390X(t, "test", append([]string{"-count=1", "-vet=off", "-exec", needQEMU(t)}, packages...)...)
	if strings.Count(out, "ok ") != len(packages) || strings.Contains(out, "no tests") {
		t.Errorf("not all of the packages ran tests:\n%s", out)
	}
}

// The agent is big-endian, and pmcd is not, so a value in the host's byte order shows.
func TestS390XAgentUnderPMCD(t *testing.T) {
	t.Parallel()
	qemu, tree := needQEMU(t), pcplab.NewTree(t)
	goForS390X(t, "build", "-buildvcs=false", "-o", tree.Path("simple"), "./examples/simple")
	tree.WriteFile(t, "var/pmdas/simple/simple.conf", "sec,min\n")
	pmcd := tree.Start(t, pcplab.Config{
		Agents: []string{pcplab.Pipe("simple", 253, qemu+" "+tree.Path("simple"))},
		Roots:  []string{pcplab.Dynamic("simple", 253)},
		Self:   true, Options: []string{"-t", "60"},
	})
	pmcd.Await(t, `inst [2 or "blue"] value 20`, "pminfo", "-f", "simple.color")
	pmcd.Await(t, `"units":"min"`, "pminfo", "-fl", "simple.now")
	pmcd.Await(t, "PMID: 253.1.2\n    Data Type: double", "pminfo", "-md", "simple.time.user")
	pmcd.Output(t, "pmstore", "simple.numfetch", "16909060")
	logger := pmcd.Record(t, "simple")
	logger.Await(t, "value 1690906", "simple.numfetch")
	logger.Await(t, "(simple.time.user): value ", "simple.time.user")
	logger.Finish(t)
}
