package ctl

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// PCP's sample agent has a metric of every kind, and some that are wrong on purpose.
func TestPortOfTheSampleAgent(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	old, pmdactl, dir := tree.Stock(t, "sample"), pcplab.Build(t, "./cmd/pmdactl"), t.TempDir()
	run := func(args ...string) (string, error) {
		cmd := tree.Command(t.Context(), pmdactl, append(args, "--timeout=1m", "--wait=1m")...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), cmd.Env...) // The go command needs its caches.
		out, err := cmd.CombinedOutput()
		return squeezed(string(out)), err
	}
	out, err := run("new", "sample", "--from", old.Path)
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	mustMention(t, out, "with the domain 29", `"sample.bad.unknown" is left out`, "is under that agent's licence")

	out, _ = run("check", old.Path, "--save-schema", "old.json") // It fails, for the faults that are meant.
	mustMention(t, out, "Saved the schema")
	if out, err = run("check", "./sample", "--schema", "old.json"); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	if strings.Contains(out, "fetch-error") {
		t.Errorf("metrics that are not yet ported give errors: %s", out)
	}
	test := exec.CommandContext(t.Context(), "go", "test", "-C", filepath.Join(dir, "sample"), "-vet=structtag")
	test.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := test.CombinedOutput(); err != nil {
		t.Errorf("the module's own test: %v\n%s", err, out)
	}
}

func TestNewRefuses(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "acme")
	for line, want := range map[string]string{
		"--wait 1s":       "--wait says how to run the agent of --from",
		"-- -x":           "for the agent of --from",
		"extra --from .":  "name of one agent",
		"--from ./absent": "does not exist",
		"--from=":         "does not exist",
	} {
		status, out := runOffline(t, "new "+dir+" "+line)
		mustMention(t, out, want)
		if _, err := os.Stat(dir); status == 0 || err == nil {
			t.Errorf("%s: status %d, and the folder: %v", line, status, err)
		}
	}
}
