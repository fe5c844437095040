package compat

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// Each release's folder holds its frozen programs, and all that was recorded of it.
const (
	release1 = "testdata/release1"
	release2 = "testdata/release2"
)

// These say where the frozen programs are in a module.
const (
	programs = "./test/compat/" + release1 + "/programs/"
	fleet    = "./test/compat/" + release2 + "/programs/fleet"
)

var releaseSource = flag.String("record", "", "record the results of the release whose source is in this `folder`")

func recording() bool { return *releaseSource != "" }

func skipIfRecording(t *testing.T) {
	t.Helper()
	if recording() {
		t.Skip("this is about later releases")
	}
}

func TestMain(m *testing.M) {
	flag.Parse()
	if recording() {
		if err := addPrograms(*releaseSource); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	m.Run()
}

// addPrograms copies the frozen programs into the source of a release.
func addPrograms(source string) error {
	return errors.Join(
		replaceFolder(filepath.Join(source, programs), release1+"/programs"),
		replaceFolder(filepath.Join(source, fleet), release2+"/programs/fleet"))
}

func replaceFolder(to, from string) error {
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	return os.CopyFS(to, os.DirFS(from))
}

// sourceRoot returns this module's folder or, when recording, the release's.
func sourceRoot(t *testing.T) string {
	t.Helper()
	if recording() {
		return *releaseSource
	}
	root := pcplab.ModuleRoot(t)
	return root
}

func goCommand(t *testing.T, dir string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	stdout(t, cmd)
}

var releaseBuilds sync.Mutex

// build builds a command or a frozen program on today's code or, when recording, on the release's.
func build(t *testing.T, pkg string) string {
	t.Helper()
	if !recording() {
		return pcplab.Build(t, pkg)
	}
	releaseBuilds.Lock()
	defer releaseBuilds.Unlock()
	binary := filepath.Join(*releaseSource, "bin", filepath.Base(pkg))
	goCommand(t, *releaseSource, "build", "-buildvcs=false", "-o", binary, pkg)
	return binary
}

// stdout runs cmd, which must succeed, and returns its standard output alone.
func stdout(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	pcplab.Check(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	pcplab.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	pcplab.Check(t, os.WriteFile(path, []byte(text), 0o644))
}

// filesIn returns the content of each file below dir, by its path from there.
func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	pcplab.Check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[name] = read(t, filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

// recorded returns the release's result of that name. When recording, got becomes that result.
func recorded(t *testing.T, release, name, got string) string {
	t.Helper()
	path := filepath.Join(release, "results", name)
	if recording() {
		write(t, path, got)
	} else if changes := intended[name]; changes != nil {
		return changes.Replace(read(t, path))
	}
	return read(t, path)
}

// wantRecorded fails at the first line in which got differs from the release's result.
func wantRecorded(t *testing.T, release, name, got string) {
	t.Helper()
	wantLines(t, name, recorded(t, release, name, got), got)
}

func wantLines(t *testing.T, name, released, got string) {
	t.Helper()
	const end = "(the end)"
	lines := strings.Split(got+end, "\n")
	for i, want := range strings.Split(released+end, "\n") {
		if lines[i] != want {
			t.Fatalf("%s:%d: the release gave\n\t%s\nand today's code gives\n\t%s\nin:\n%s", name, i+1, want, lines[i], got)
		}
	}
}
