package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
)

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
