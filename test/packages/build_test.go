package packages

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "packages"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var build = sync.OnceValue(func() error {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", binDir, "../../cmd/pmdactl", "./testdata/depot")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
})

// program returns the path of pmdactl or depot. They are built without symbols, which halves the time to compress them.
func program(t *testing.T, name string) string {
	t.Helper()
	pcplab.Check(t, build())
	return filepath.Join(binDir, name)
}
