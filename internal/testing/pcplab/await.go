package pcplab

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// Timeout is how long anything here waits before it gives up. Only failures take that long.
const Timeout = 60 * time.Second

// Poll calls try until it returns nil, or until [Timeout] runs out.
func Poll(try func() error) error {
	deadline := time.Now().Add(Timeout)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := try()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %v: %w", Timeout, err)
		}
		time.Sleep(pause)
	}
}

// Eventually is [Poll] that ends the test when the time runs out. It needs no PCP.
func Eventually(t testing.TB, try func() error) {
	t.Helper()
	if err := Poll(try); err != nil {
		t.Fatal(err)
	}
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
