package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
)

// Stage fills the new folder stage with the files that hostDir would hold after
// an install, for a trial run that must not change the host. HostDir is "" if
// there is no host. Secrets and the host's own files are linked, never copied.
func (m *Manifest) Stage(stage, hostDir string) error {
	if hostDir == "" {
		hostDir = filepath.Join(stage, "absent")
	}
	var changes edit.List
	_, err := m.PlanConfig(&changes, hostDir)
	if err != nil {
		return err
	}
	links := map[string]string{} // by the name below stage
	err = fs.WalkDir(os.DirFS(hostDir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			links[name] = filepath.Join(hostDir, name)
		}
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err = edit.Write(stage, edit.Folder)
	for _, c := range changes {
		if name, inside := strings.CutPrefix(c.Path, hostDir+"/"); inside && !c.After.Mode.IsDir() {
			delete(links, name)
			err = errors.Join(err, edit.Write(filepath.Join(stage, name), c.After))
		}
	}
	for _, name := range m.Secrets {
		if info, err := os.Stat(links[name]); err == nil && info.Size() > 0 {
			continue
		}
		delete(links, name)
		if _, statErr := os.Stat(m.Source(name)); statErr == nil {
			links[name] = m.Source(name)
		} else {
			err = errors.Join(err, edit.Write(filepath.Join(stage, name), edit.Content{Mode: secretMode}))
		}
	}
	for name, target := range links {
		path := filepath.Join(stage, name)
		target, absErr := filepath.Abs(target)
		err = errors.Join(err, absErr, edit.Write(filepath.Dir(path), edit.Folder), os.Symlink(target, path))
	}
	return err
}
