package pcplab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Need is [Find] for tests; see [Check] for what happens without PCP.
func Need(t testing.TB) *PCP {
	t.Helper()
	p, err := Find()
	Check(t, err)
	Check(t, noteUser(t.Name()))
	return p
}

// NeedTool is [PCP.Tool] for tests.
func NeedTool(t testing.TB, name string) string {
	t.Helper()
	path, err := Need(t).Tool(name)
	Check(t, err)
	return path
}

// NewTree makes a tree that lasts as long as the test. If the test fails, it shows the tree's logs.
func NewTree(t testing.TB) *Tree {
	t.Helper()
	tr, err := Need(t).NewTree()
	Check(t, err)
	tr.closeAfter(t)
	return tr
}

func (tr *Tree) closeAfter(t testing.TB) {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			tr.showLogs(t)
		}
		if err := tr.Close(); err != nil {
			t.Error(err)
		}
	})
}

func (tr *Tree) showLogs(t testing.TB) {
	t.Helper()
	const tail = 3000
	for _, pattern := range []string{"log/*.out", "log/*/*.log*"} {
		paths, _ := filepath.Glob(tr.Path(pattern)) // the patterns are well-formed
		for _, path := range paths {
			if text := readText(path); text != "" {
				t.Logf("%s:\n%s", path, text[max(0, len(text)-tail):])
			}
		}
	}
}

// Start starts a pmcd in a new tree, for the length of the test.
func Start(t testing.TB, c Config) *PMCD {
	t.Helper()
	return NewTree(t).Start(t, c)
}

// Start is [Tree.StartPMCD] for tests.
func (tr *Tree) Start(t testing.TB, c Config) *PMCD {
	t.Helper()
	d, err := tr.StartPMCD(c)
	Check(t, err)
	return d
}

// Enter gives this process the tree's environment for the rest of the test, for
// code under test that starts PCP's programs itself. The test cannot be parallel.
func (tr *Tree) Enter(t testing.TB) {
	t.Helper()
	for _, entry := range tr.Env() {
		if name, value, _ := strings.Cut(entry, "="); os.Getenv(name) != value {
			t.Setenv(name, value)
		}
	}
}

// Stock is [Tree.InstallStock] for tests.
func (tr *Tree) Stock(t testing.TB, name string) StockAgent {
	t.Helper()
	a, err := tr.InstallStock(name)
	Check(t, err)
	return a
}

// Background launches a program in the tree.
func (tr *Tree) Background(t testing.TB, name string, args ...string) *Process {
	t.Helper()
	p, err := tr.Launch(tr.Command(context.Background(), name, args...))
	Check(t, err)
	return p
}

// Output is [Tree.Run] for a program that must succeed.
func (tr *Tree) Output(t testing.TB, name string, args ...string) string {
	t.Helper()
	out, err := tr.Run(name, args...)
	Check(t, err)
	return out
}

// Await runs a program again and again, whatever its exit status, until its
// output contains want. It returns that output.
func (tr *Tree) Await(t testing.TB, want, name string, args ...string) string {
	t.Helper()
	_, err := tr.PCP.Tool(name)
	Check(t, err)
	var out string
	Eventually(t, func() error {
		if out, _ = tr.Run(name, args...); !strings.Contains(out, want) {
			return fmt.Errorf("%s %s does not print %q:\n%s", name, strings.Join(args, " "), want, out)
		}
		return nil
	})
	return out
}

// Await waits until the process has printed want, and returns all that it has printed.
func (p *Process) Await(t testing.TB, want string) string {
	t.Helper()
	var out string
	Eventually(t, func() error {
		running := p.Running()
		if out = p.Output(); strings.Contains(out, want) {
			return nil
		}
		if !running {
			t.Fatalf("%s ended (%v) without printing %q:\n%s", p.cmd, p.err, want, out)
		}
		return fmt.Errorf("%s has not printed %q:\n%s", p.cmd, want, out)
	})
	return out
}

// WriteFile writes a file in the tree, making its folder if need be, and returns its path.
func (tr *Tree) WriteFile(t testing.TB, name, text string) string {
	t.Helper()
	path := tr.Path(name)
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// Eventually is [Poll] for tests. It needs no PCP.
func Eventually(t testing.TB, try func() error) {
	t.Helper()
	if err := Poll(try); err != nil {
		t.Fatal(err)
	}
}

// Build is [BuildGo] for tests. It needs no PCP.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	binary, err := BuildGo(pkg)
	Check(t, err)
	return binary
}

// BuildC is [PCP.BuildC] for tests.
func BuildC(t testing.TB, name string, sources ...string) string {
	t.Helper()
	binary, err := Need(t).BuildC(name, sources...)
	Check(t, err)
	return binary
}

// Port is [ReservePort] for tests. It needs no PCP.
func Port(t testing.TB) int {
	t.Helper()
	port, err := ReservePort()
	Check(t, err)
	return port
}
