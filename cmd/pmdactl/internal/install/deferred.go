package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
)

// Check returns [ErrNoNamespace] if pmcd has never run, [ErrNoPMCD] if it does
// not run now, and otherwise whatever keeps it from being reached.
func (s *Site) Check(ctx context.Context) error {
	if _, err := s.readNamespace(); err != nil {
		return err
	}
	d, err := s.dial(ctx, Options{})
	if err == nil {
		d.Close()
	}
	return err
}

// Manages reports whether pmdactl has installed the agent, and nothing else has replaced it since.
func (s *Site) Manages(name string) (bool, error) {
	if !exists(s.recordPath(name)) || !exists(s.confPath) {
		return false, nil
	}
	_, found, err := s.Installed(name)
	return found, err
}

// deferredDir is apart from the agent's own folder, where PCP may have an Install script.
func (s *Site) deferredDir(name string) string { return s.agentDir(name) + ".pending" }

// Defer has pmcd's service run a program when it next starts, by PCP's
// convention of a marker beside an Install script.
func (s *Site) Defer(name, program string) error {
	dir := s.deferredDir(name)
	script := fmt.Appendf(nil, "#!/bin/sh\n# Written by pmdactl, which removes this folder once the agent is installed.\nexec %s\n", agentdir.Quote(program))
	var cs changes
	err := errors.Join(cs.set(filepath.Join(dir, "Install"), executable(script)), cs.set(filepath.Join(dir, ".NeedInstall"), textFile("")))
	if err != nil {
		return err
	}
	return cs.apply()
}

// CancelDeferred undoes [Site.Defer].
func (s *Site) CancelDeferred(name string) error { return os.RemoveAll(s.deferredDir(name)) }
