package daemon

import (
	"fmt"
	"os"
	"syscall"

	"github.com/pmdago/pmda/internal/host/account"
)

// SetUser makes every thread of the process run as the user with that name or
// id, in that user's groups and no others, for good. It does nothing if the
// process is that user already.
func SetUser(name string) error {
	a, err := account.Lookup(name)
	if err != nil {
		return fmt.Errorf("change to %w", err)
	}
	if os.Getuid() == a.UID && os.Geteuid() == a.UID {
		return nil
	}
	groups, err := a.Groups()
	if err != nil {
		return err
	}
	// Package syscall applies these to all threads. The user comes last, as
	// it takes away the right to change the rest.
	if err := syscall.Setgroups(groups); err != nil {
		return fmt.Errorf("change to user %q: set groups: %w", name, err)
	}
	if err := syscall.Setgid(a.GID); err != nil {
		return fmt.Errorf("change to user %q: set group id %d: %w", name, a.GID, err)
	}
	if err := syscall.Setuid(a.UID); err != nil {
		return fmt.Errorf("change to user %q: set user id %d: %w", name, a.UID, err)
	}
	return nil
}
