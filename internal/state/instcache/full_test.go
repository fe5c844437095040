package instcache

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// TestFullDisk cuts writes short with a limit on file size, which needs a process of its own.
func TestFullDisk(t *testing.T) {
	if os.Getenv("INSTCACHE_FULL") == "" {
		t.Parallel()
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestFullDisk$")
		cmd.Env = append(os.Environ(), "INSTCACHE_FULL=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	r, names := start(t, t.TempDir(), Options{}), numberedNames(0, 100)
	r.collect(names[0])
	r.dir.Flush()
	saved := read(t, r.path, "480.0")

	var limit syscall.Rlimit
	pcplab.Check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	pcplab.Check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 200, Max: limit.Max}))
	r.collect(names[:50]...)
	r.collect(names[:60]...)
	log := r.logged()
	pcplab.Check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if strings.Count(log, "\n") != 1 || !strings.Contains(log, "will not be kept") || read(t, r.path, "480.0") != saved {
		t.Fatalf("want one warning and the old file; log: %s", log)
	}

	// Once there is room, the journal catches up without waiting for a save.
	want := r.collect(names...)
	after := start(t, r.path, Options{})
	if wantIDs(t, after.collect(names[99], names[30], names[5]), want[99], want[30], want[5]); after.logged() != "" {
		t.Error(after.logged())
	}
}
