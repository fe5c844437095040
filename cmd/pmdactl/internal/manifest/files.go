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
)

// shippedDir, inside an agent's configuration folder, holds each file as it was
// last shipped. A file that differs from its copy there has been edited.
const shippedDir = ".shipped"

// An Edit gives a path new content.
type Edit struct {
	Path string
	Mode fs.FileMode // 0 to delete it, which leaves a folder that is not empty
	Data []byte
}

// ConfigDir returns the folder of an agent's own files on a host.
func ConfigDir(pcpSysconfDir, agent string) string { return filepath.Join(pcpSysconfDir, agent) }

// A file is the content of a path, if it exists.
type file struct {
	exists bool
	data   []byte
}

func readFile(path string) (file, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return file{}, nil
	}
	return file{true, data}, err
}

func (f file) equal(other file) bool {
	return f.exists == other.exists && bytes.Equal(f.data, other.data)
}

// PlanConfig returns the edits, in order, that bring the configuration in dir up
// to this manifest, and a note on each new version that is held back. A file that
// was edited or deleted stays as it is. The zero Manifest plans a removal.
func (m *Manifest) PlanConfig(dir string) (edits []Edit, notes []string, err error) {
	earlier, folders, err := shippedFiles(dir)
	if err != nil {
		return nil, nil, err
	}
	made := map[string]bool{}
	put := func(path string, f file) {
		if !f.exists {
			edits = append(edits, Edit{Path: path})
			return
		}
		for _, folder := range missingFolders(filepath.Dir(path)) {
			if !made[folder] {
				made[folder] = true
				edits = append(edits, Edit{Path: folder, Mode: fs.ModeDir | 0o755})
			}
		}
		edits = append(edits, Edit{path, 0o644, f.data})
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(earlier, m.Config)))) {
		path, copyPath := filepath.Join(dir, name), filepath.Join(dir, shippedDir, name)
		present, err1 := readFile(path)
		was, err2 := readFile(copyPath)
		var is file
		if slices.Contains(m.Config, name) {
			is.exists = true
			is.data, err = os.ReadFile(m.Source(name))
		}
		switch err = errors.Join(err, err1, err2); {
		case err != nil:
			return nil, nil, err
		case is.equal(was):
			continue
		case present.equal(was) && !isLink(path) && !slices.Contains(m.Secrets, name):
			put(path, is)
		case is.exists && !present.equal(is):
			notes = append(notes, fmt.Sprintf("%s was edited, and stays as it is; this version's is %s", path, copyPath))
		}
		put(copyPath, is)
	}
	if len(m.Config) == 0 {
		for _, folder := range slices.Backward(folders) {
			edits = append(edits, Edit{Path: filepath.Join(dir, shippedDir, folder)}, Edit{Path: filepath.Join(dir, folder)})
		}
	}
	return edits, notes, nil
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

// missingFolders returns dir and those above it that do not exist, outermost first.
func missingFolders(dir string) []string {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return nil
	}
	return append(missingFolders(filepath.Dir(dir)), dir)
}

// makeFolder makes dir so that PCP's user can enter it, whatever the umask.
func makeFolder(dir string) error {
	for _, folder := range missingFolders(dir) {
		if err := errors.Join(os.Mkdir(folder, 0o755), os.Chmod(folder, 0o755)); err != nil {
			return err
		}
	}
	return nil
}
