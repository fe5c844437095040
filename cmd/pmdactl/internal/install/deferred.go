package install

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
)

// Check returns [ErrNoNamespace] if pmcd has never run, [ErrNoPMCD] if it does
// not run now, and otherwise whatever keeps it from being reached.
func (s *Site) Check(ctx context.Context) error {
	if _, err := s.readNamespace(); err != nil {
		return err
	}
	d, err := s.Dial(ctx)
	if err == nil {
		d.Close()
	}
	return err
}

// Manages reports whether pmdactl has installed the agent, and nothing else has replaced it since.
func (s *Site) Manages(name string) (bool, error) {
	if !edit.Exists(filepath.Join(s.agentDir(name), recordName)) || !edit.Exists(s.confPath) || !edit.Exists(s.namespacePath) {
		return false, nil
	}
	_, found, err := s.Installed(name)
	return found, err
}

// deferredDir is apart from the agent's own folder, where PCP may have an Install script.
// It sorts after that folder, so that an agent replaces PCP's if both are waiting.
func (s *Site) deferredDir(name string) string { return s.agentDir(name) + "~pending" }

// Defer has pmcd's service run a program when it next starts, by PCP's convention of a
// marker beside an Install script. That is a link, which works where /var forbids programs.
func (s *Site) Defer(name, program string) error {
	dir := s.deferredDir(name)
	if err := errors.Join(s.CancelDeferred(name), edit.Write(filepath.Join(dir, ".NeedInstall"), edit.Text(""))); err != nil {
		return err
	}
	return os.Symlink(program, filepath.Join(dir, "Install"))
}

// CancelDeferred undoes [Site.Defer].
func (s *Site) CancelDeferred(name string) error { return os.RemoveAll(s.deferredDir(name)) }
