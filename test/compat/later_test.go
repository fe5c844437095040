package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// An agent's own files of a later version are tested beside their parsers.
func TestPmdactlLeavesLaterVersionsAlone(t *testing.T) {
	skipIfRecording(t)
	t.Parallel()
	s := newTranscript(t)
	s.start(pcplab.Config{})
	pmdactl, dial := build(t, "./cmd/pmdactl"), copyProgram(s, "dial", "opt/dial")
	install := []string{"install", dial}
	s.Output(t, pmdactl, install...)

	const object, rules = `{"version": 2, "novel": []}`, `#: {"version": 2, "novel": []}`
	schema := s.Path("schema.json")
	check := func(args ...string) []string {
		return append([]string{"check", dial, "--timeout=1m", "--ignore", "slow,handshake-margin"}, args...)
	}
	s.Output(t, pmdactl, check("--save-schema", schema)...)
	for _, c := range []struct {
		file, text, cause string
		args              []string
	}{
		{"var/pmdas/dial/.pmdactl.json", `{"version": 3, "novel": []}`, "newer pmdactl", install},
		{"var/pmns/.pmdactl-started.json", object, "newer pmdactl", install},
		{"var/config/pmlogconf/dial.pmdactl", "# pmdago-recording 3", `version "3"`, install},
		{"var/config/pmlogrewrite/pmdactl_dial.conf", rules, "version 2", install},
		{"opt/pmda.yaml", "novel: true\nformat: 2", "format 2", install},
		{"later.json", object, "version 2", check("--save-schema", s.Path("later.json"))},
		{"later.conf", rules, "version 2", check("--schema", schema, "--rules", s.Path("later.conf"))},
	} {
		path := s.Path(c.file)
		before, absent := os.ReadFile(path)
		write(t, path, c.text)
		out, err := s.Run(pmdactl, c.args...)
		if err == nil || !strings.Contains(out, c.cause) || !strings.Contains(out, filepath.Base(path)) {
			t.Errorf("with a later %s, pmdactl gives %v; want its name and %q in:\n%s", c.file, err, c.cause, out)
		}
		if now := read(t, path); now != c.text {
			t.Errorf("a later %s became %q", c.file, now)
		}
		if absent == nil {
			write(t, path, string(before))
		} else {
			pcplab.Check(t, os.Remove(path))
		}
	}
}
