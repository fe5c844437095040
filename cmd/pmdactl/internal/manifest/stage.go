package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Stage fills the new folder stage with the files that hostDir would hold after
// an install, for a trial run that must not change the host. HostDir is "" if
// there is no host. Secrets and the host's own files are linked, never copied.
func (m *Manifest) Stage(stage, hostDir string) error {
	if hostDir == "" {
		hostDir = filepath.Join(stage, "absent")
	}
	edits, _, err := m.PlanConfig(hostDir)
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
	err = makeFolder(stage)
	write := func(name string, mode fs.FileMode, data []byte) {
		path := filepath.Join(stage, name)
		err = errors.Join(err, makeFolder(filepath.Dir(path)), os.WriteFile(path, data, mode), os.Chmod(path, mode))
	}
	for _, edit := range edits {
		if name, inside := strings.CutPrefix(edit.Path, hostDir+"/"); inside && !edit.Mode.IsDir() {
			if delete(links, name); edit.Mode != 0 {
				write(name, edit.Mode, edit.Data)
			}
		}
	}
	for _, name := range m.Secrets {
		if info, err := os.Stat(links[name]); err == nil && info.Size() > 0 {
			continue
		}
		delete(links, name)
		if _, err := os.Stat(m.Source(name)); err == nil {
			links[name] = m.Source(name)
		} else {
			write(name, secretMode, nil)
		}
	}
	for name, target := range links {
		path := filepath.Join(stage, name)
		target, absErr := filepath.Abs(target)
		err = errors.Join(err, absErr, makeFolder(filepath.Dir(path)), os.Symlink(target, path))
	}
	return err
}
