package install

import (
	"os"
	"path/filepath"
	"testing"
)

// pmcd restarts a dead agent, which renames its log, just as pmdactl looks for the cause of death.
func TestLogRenamedWhileItIsRead(t *testing.T) {
	const cause = "the widget is missing\n"
	for renameAt := range 4 { // before and after each of the two files is opened
		log := filepath.Join(t.TempDir(), "acme.log")
		must(t, os.WriteFile(log+".prev", nil, 0o644))
		must(t, os.WriteFile(log, []byte(cause), 0o644))
		moment := 0
		pass := func() {
			if moment == renameAt {
				must(t, os.Rename(log, log+".prev"))
				must(t, os.WriteFile(log, nil, 0o644))
			}
			moment++
		}
		marks := logMarks{own: []string{log + ".prev", log}}
		var got string
		for _, l := range marks.read(func(path string) (*os.File, error) {
			pass()
			defer pass()
			return os.Open(path)
		}) {
			got += l.gained
		}
		if got != cause || moment != 4 {
			t.Errorf("renamed at moment %d of %d: got %q, want %q", renameAt, moment, got, cause)
		}
	}
}
