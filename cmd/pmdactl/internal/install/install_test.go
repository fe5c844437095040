package install

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
)

// These tests need only files. Those in test/install use a real pmcd.

var offline = Options{Offline: true, Timeout: time.Minute, Out: io.Discard}

func siteOf(t *testing.T, files map[string]string) *Site {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "$DIR", dir)), 0o644))
	}
	settings := map[string]string{"PCP_PMCDCONF_PATH": dir + "/pmcd.conf", "PCP_VAR_DIR": dir, "PCP_PMDAS_DIR": dir + "/pmdas"}
	return NewSite(func(name string) string { return settings[name] })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func withRecord(t *testing.T, record string) *Site {
	t.Helper()
	return siteOf(t, map[string]string{
		"pmcd.conf":                "acme 400 pipe binary $DIR/pmdas/acme/start -d 400 -byhand\n",
		"pmns/root":                "root { acme 400:*:* }",
		"pmns/root_acme":           "root { acme 400:*:* }",
		"pmdas/acme/pmdaacme":      "program",
		"pmdas/acme/start":         "script",
		"pmdas/acme/" + recordName: record,
	})
}

func TestRecordOfVersion1(t *testing.T) {
	s := withRecord(t, read(t, "testdata/record-v1.json"))
	if a, ok, err := s.Installed("acme"); !ok || !slices.Equal(a.Args, []string{"-byhand", "two words"}) {
		t.Errorf("got %+v, %v", a, err)
	}
	must(t, s.Remove(t.Context(), "acme", offline))
	if got := read(t, s.confPath); got != "acme 400 pipe binary python3 /opt/acme.py\n" {
		t.Errorf("pmcd.conf is %q", got)
	}
	if edit.Exists(s.agentDir("acme")) || edit.Exists(s.pmnsDir+"/root_acme") {
		t.Error("files are left")
	}
}

func TestBadRecordChangesNothing(t *testing.T) {
	for record, want := range map[string]string{
		`{"version": 3}`: "newer pmdactl",
		`{"vers`:         "damaged",
		`{"version": 1, "program": "../../pmcd.conf"}`: "damaged",
	} {
		s := withRecord(t, record)
		if err := s.Remove(t.Context(), "acme", offline); err == nil || !strings.Contains(err.Error(), want) || read(t, s.confPath) == "" {
			t.Errorf("%s: got %v, want %q", record, err, want)
		}
	}
}

func TestLeftoverNames(t *testing.T) {
	for _, c := range []struct {
		names   string
		replace bool
		want    string // in the error
	}{
		{"acme 400:*:*", false, ""},
		{"old 400:*:*", true, "gives the domain 400 to old"},
		{"acme 9:*:*", false, "--replace"},
		{"acme 9:*:*", true, ""},
	} {
		s := siteOf(t, map[string]string{"pmcd.conf": "", "pmns/root": "root { " + c.names + " }"})
		o := offline
		o.Force = c.replace
		err := s.Install(t.Context(), agentdir.Agent{
			Name: "acme", Domain: 400, Kind: pmcdconf.Inet, Addr: "4000", Names: []pmns.Leaf{{Name: "acme", Dynamic: true}},
		}, 0, o)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
		if got := read(t, s.namespacePath); err == nil && !strings.Contains(got, "400:*:*") {
			t.Errorf("%+v: the namespace is %q", c, got)
		}
	}
}

func TestAnAgentsTextCannotDriveTheTerminal(t *testing.T) {
	s := siteOf(t, map[string]string{"pmcd.conf": "", "pmns/root": "root { }", "pmdaacme": "#!/bin/sh\nprintf '\\033[2Jgone' >&2\nexit 1\n"})
	a := agentdir.Agent{Name: "acme", Domain: 400, Kind: pmcdconf.Pipe, Names: pmns.Roots([]string{"acme"}), Program: s.get("PCP_VAR_DIR") + "/pmdaacme"}
	must(t, os.Chmod(a.Program, 0o755))
	var out strings.Builder
	o := offline
	o.Out, o.ShippedRules = &out, []byte{}
	must(t, s.Install(t.Context(), a, 0, o))
	if !strings.Contains(out.String(), `\x1b[2Jgone`) {
		t.Errorf("got %q", &out)
	}
}
