package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantOnly checks that path holds want, and is alone in its directory.
func wantOnly(t *testing.T, path, want string) {
	t.Helper()
	got, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(filepath.Dir(path)); string(got) != want || len(files) != 1 {
		t.Errorf("got %q among %v, want %q alone", got, files, want)
	}
}

func TestKeepsModeOwnerAndLink(t *testing.T) {
	path, link := filepath.Join(t.TempDir(), "f"), filepath.Join(t.TempDir(), "link")
	check(t, Write(path, 0o640, text("old")))
	check(t, os.Symlink(path, link))
	owner := os.Getuid()
	if os.Chown(path, 1, 1) == nil {
		owner = 1
	}
	check(t, Write(link, 0o600, text("new")))
	wantOnly(t, path, "new")
	info, err := os.Stat(path)
	check(t, err)
	if uid := int(info.Sys().(*syscall.Stat_t).Uid); info.Mode() != 0o640 || uid != owner {
		t.Errorf("got the mode %v and the owner %d", info.Mode(), uid)
	}
}

func TestFailureLeavesTheOldFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	check(t, Write(path, 0o600, text("old")))
	check(t, os.WriteFile(filepath.Join(filepath.Dir(path), ".f.tmp0"), []byte("from a killed writer"), 0o600))
	if err := Write(path, 0o600, func(io.Writer) error { return io.ErrShortWrite }); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("got %v", err)
	}
	wantOnly(t, path, "old")
}

func TestRefusesSpecialFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	check(t, syscall.Mkfifo(path, 0o600))
	if err := Write(path, 0o600, text("x")); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("a FIFO: %v", err)
	}
}

func TestWritersDoNotMix(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	var wg sync.WaitGroup
	for _, letter := range []string{"a", "b", "c"} {
		wg.Go(func() {
			for range 10 {
				err := Write(path, 0o600, text(strings.Repeat(letter, 9999)))
				if got, _ := os.ReadFile(path); err != nil || len(got) != 9999 || strings.Trim(string(got), string(got[:1])) != "" {
					t.Errorf("got %v, and %d bytes that may be mixed", err, len(got))
				}
			}
		})
	}
	wg.Wait()
}
