package pcplab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Check ends the test if err is not nil. [ErrMissing] skips it, except under
// scripts/test or in CI, where everything must run; any other error fails it.
func Check(t testing.TB, err error) {
	t.Helper()
	switch {
	case err == nil:
	case errors.Is(err, ErrMissing) && os.Getenv("PMDA_REQUIRE_PCP") == "" && os.Getenv("CI") != "true":
		announceOnce.Do(func() { announce(t.Name(), err) })
		t.Skip(err)
	default:
		t.Fatal(err)
	}
}

var announceOnce sync.Once

// announce tells the user that tests are being skipped. Without -v the go
// command discards all that a passing test prints, so this writes to the go
// command's own standard error, or else to the terminal.
func announce(test string, reason error) {
	if !testing.Testing() || testing.Verbose() {
		return
	}
	parent := fmt.Sprintf("/proc/%d/fd/", os.Getppid())
	stdout, _ := os.Stat(parent + "1")
	for _, path := range []string{parent + "2", "/dev/tty"} {
		// In the file that takes its results, the go command's next line would overwrite ours.
		if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() && os.SameFile(info, stdout) {
			continue
		}
		if out, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0); err == nil {
			pkg := strings.TrimSuffix(filepath.Base(os.Args[0]), ".test")
			fmt.Fprintf(out, "skip\t%s: %s and others like it (-v lists them): %v\n", pkg, test, reason)
			out.Close()
			return
		}
	}
}
