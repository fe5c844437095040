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
	"syscall"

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

const secretMode = 0o600

// SecureSecrets sees to it that each secret exists in dir, and that only the
// present user can read it. One that is missing or empty is copied from beside
// the manifest, or else left empty. It returns a note on all that it did.
//
// This is no [edit.Change], so that no secret reaches a plan, which is printed and saved.
func (m *Manifest) SecureSecrets(dir string) (notes []string, err error) {
	for _, name := range m.Secrets {
		note, err := secure(filepath.Join(dir, name), m.Source(name))
		if err != nil {
			return notes, fmt.Errorf("the secret %s: %w", name, err)
		}
		if note != "" {
			notes = append(notes, note)
		}
	}
	return notes, nil
}

func secure(path, source string) (note string, err error) {
	if isLink(path) {
		return "", nil // Whoever keeps the secret elsewhere also decides who reads it.
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err != nil:
	case !info.Mode().IsRegular():
		err = fmt.Errorf("%s is no regular file", path)
	case info.Mode().Perm()&0o077 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		note = fmt.Sprintf("Others could read %s. They no longer can.", path)
		err = errors.Join(os.Chown(path, os.Geteuid(), -1), os.Chmod(path, secretMode))
	}
	if err != nil || info != nil && info.Size() > 0 {
		return note, err
	}
	secret, err := edit.Read(source)
	if err != nil {
		return note, err
	}
	note = fmt.Sprintf("Copied the secret %s.", path)
	if len(secret.Data) == 0 {
		note = fmt.Sprintf("%s is empty. If the agent needs this secret, put it there and install again.", path)
	}
	return note, edit.Write(path, edit.Content{Mode: secretMode, Data: secret.Data})
}
