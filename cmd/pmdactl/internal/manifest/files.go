package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
)

// shippedDir, inside an agent's configuration folder, holds each file as it was
// last shipped. A file that differs from its copy there has been edited.
const shippedDir = ".shipped"

// ConfigDir returns the folder of an agent's own files on a host.
func ConfigDir(pcpSysconfDir, agent string) string { return filepath.Join(pcpSysconfDir, agent) }

func same(a, b edit.Content) bool { return a.Exists() == b.Exists() && bytes.Equal(a.Data, b.Data) }

// PlanConfig adds the changes that bring the configuration in dir up to this
// manifest, and returns a note on each new version that is held back. A file that
// was edited or deleted stays as it is. The zero Manifest plans a removal.
func (m *Manifest) PlanConfig(changes *edit.List, dir string) (notes []string, err error) {
	earlier, folders, err := shippedFiles(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(earlier, m.Config)))) {
		path, copyPath := filepath.Join(dir, name), filepath.Join(dir, shippedDir, name)
		present, err1 := edit.Read(path)
		was, err2 := edit.Read(copyPath)
		var is edit.Content
		if slices.Contains(m.Config, name) {
			is = edit.Text("")
			is.Data, err = os.ReadFile(m.Source(name))
		}
		switch err = errors.Join(err, err1, err2); {
		case err != nil, same(is, was):
		case present.Mode.IsDir():
			err = fmt.Errorf("%s is a directory", path)
		case same(present, was) && !isLink(path) && !slices.Contains(m.Secrets, name):
			err = changes.Set(path, is)
		case is.Exists() && !same(present, is):
			notes = append(notes, fmt.Sprintf("%s was edited, and stays as it is; this version's is %s", path, copyPath))
		}
		if err := errors.Join(err, changes.Set(copyPath, is)); err != nil {
			return nil, err
		}
	}
	if len(m.Config) == 0 {
		for _, folder := range slices.Backward(folders) {
			err = errors.Join(err, changes.Set(filepath.Join(dir, shippedDir, folder), edit.Content{}), changes.Set(filepath.Join(dir, folder), edit.Content{}))
		}
	}
	return notes, err
}

// isLink reports whether someone has put a symbolic link in a file's place, which is an edit too.
func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

// shippedFiles returns what was last shipped to dir. Folders come before those inside them.
func shippedFiles(dir string) (files, folders []string, err error) {
	err = fs.WalkDir(os.DirFS(filepath.Join(dir, shippedDir)), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			folders = append(folders, name)
		case !strings.HasPrefix(entry.Name(), "."): // Those are the remains of an interrupted write.
			files = append(files, name)
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return files, folders, err
}
