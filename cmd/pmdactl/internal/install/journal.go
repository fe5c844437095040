package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
)

const journalVersion = 1

// A journal is the plan of a run that has not ended, with the old contents of
// every file that it changes. A site has at most one, beside PCP's lock. Its
// file is renamed once the run has written all its files.
type journal struct {
	Version int `json:"version"`
	*plan
}

func (s *Site) journalPath(written bool) string {
	name := ".pmdactl-started.json"
	if written {
		name = ".pmdactl-written.json"
	}
	return filepath.Join(filepath.Dir(s.namespacePath), name)
}

// Unfinished reports whether an install or a removal is running, or was killed.
func (s *Site) Unfinished() bool {
	return edit.Exists(s.journalPath(false)) || edit.Exists(s.journalPath(true))
}

func (r *run) saveJournal(context.Context) error {
	data, err := json.Marshal(journal{journalVersion, r.plan})
	if err != nil {
		return err
	}
	return edit.Write(r.journalPath(edit.Exists(r.journalPath(true))), edit.Content{Mode: 0o600, Data: data}) // It may hold secrets.
}

func (r *run) markWritten(context.Context) error {
	return os.Rename(r.journalPath(false), r.journalPath(true))
}

func (r *run) markUnwritten() error {
	return ignoreAbsence(os.Rename(r.journalPath(true), r.journalPath(false)))
}

func (r *run) deleteJournal(context.Context) error {
	return errors.Join(ignoreAbsence(os.Remove(r.journalPath(false))), ignoreAbsence(os.Remove(r.journalPath(true))))
}

func ignoreAbsence(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// loadJournal returns the plan of a run that was killed, or nil.
func (s *Site) loadJournal() (p *plan, written bool, err error) {
	edit.RemoveTemporary(s.journalPath(false))
	edit.RemoveTemporary(s.journalPath(true))
	written = edit.Exists(s.journalPath(true))
	path := s.journalPath(written)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, false, ignoreAbsence(err)
	}
	j := journal{plan: new(plan)}
	err = json.Unmarshal(data, &j)
	switch {
	case j.Version > journalVersion:
		return nil, false, fmt.Errorf("a newer pmdactl was cut off, and left %s; run that one again", path)
	case err != nil || j.Version < 1 || j.Name == "" || !j.Removal && j.To == nil || (j.MoveIDs || j.OldShapes != nil) && (j.From == nil || j.To == nil):
		return nil, false, fmt.Errorf("%s, left by a run that was cut off, is damaged\nDelete it, then install that agent again with its arguments", path)
	}
	return j.plan, written, nil
}
