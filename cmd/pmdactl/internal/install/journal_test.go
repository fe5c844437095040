package install

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
)

// halfUpgraded is a site in which the journal's run has made all its changes.
func halfUpgraded(t *testing.T, name, journal string) *Site {
	t.Helper()
	return siteOf(t, map[string]string{
		"pmcd.conf":                             "acme 401 pipe binary pmdaacme\n",
		"pmns/root":                             "root { acme 401:*:* }",
		"pmns/.pmdactl-" + name + ".json":       journal,
		"pmdas/acme/pmdaacme":                   "new",
		"config/pmda/401.catalog":               "ids",
		"config/pmlogrewrite/pmdactl_acme.conf": "rules",
	})
}

func TestJournalOfVersion1(t *testing.T) {
	fixture := read(t, "testdata/journal-v1.json")
	s := halfUpgraded(t, "started", fixture)
	p, _, err := s.loadJournal()
	must(t, err)
	if m := p.Metrics; !m.Compared || !slices.Equal(m.Changed, []string{"acme.size"}) || m.Old.Metrics[0].Type != "uint32" || !slices.Contains(p.From.Process, "kept") {
		t.Errorf("got %+v and %+v", m, p.From)
	}
	must(t, s.Recover(t.Context(), offline))
	for path, want := range map[string]string{
		"pmcd.conf": "acme 400 pipe binary pmdaacme kept\n", "pmns/root": "root { acme 400:*:* }",
		"pmdas/acme/pmdaacme": "old", "config/pmda/400.catalog": "ids",
	} {
		if got := read(t, filepath.Join(s.get("PCP_VAR_DIR"), path)); got != want {
			t.Errorf("%s is %q, want %q", path, got, want)
		}
	}
	if s.Unfinished() || edit.Exists(filepath.Dir(s.rulesPath("acme"))) {
		t.Error("files are left")
	}

	s = halfUpgraded(t, "written", fixture)
	must(t, s.Recover(t.Context(), offline))
	if s.Unfinished() || read(t, s.agentDir("acme")+"/pmdaacme") != "new" {
		t.Error("a run that had written its files was not finished")
	}
}

func TestBadJournalChangesNothing(t *testing.T) {
	for journal, want := range map[string]string{`{"version": 2}`: "newer pmdactl", `{"vers`: "damaged", `{"version": 1, "name": "acme"}`: "damaged",
		`{"version": 1, "name": "acme", "removal": true, "moveIDs": true}`: "damaged",
	} {
		s := halfUpgraded(t, "started", journal)
		if err := s.Recover(t.Context(), offline); err == nil || !strings.Contains(err.Error(), want) || !s.Unfinished() {
			t.Errorf("%s: got %v, want %q", journal, err, want)
		}
	}
}
