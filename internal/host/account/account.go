// Package account finds user accounts by name or number.
package account

import (
	"errors"
	"fmt"
	"io/fs"
	"os/user"
	"strconv"
)

// ErrUnknown means that there is no such account.
var ErrUnknown = errors.New("no such user")

// An Account is a user of this machine.
type Account struct {
	UID, GID int
	entry    *user.User
}

// Lookup finds the account with the given name or, failing that, number.
func Lookup(name string) (Account, error) {
	entry, err := user.Lookup(name)
	if _, numeric := parseID(name); err != nil && numeric {
		entry, err = user.LookupId(name)
	}
	if err != nil {
		if isUnknown(err) {
			err = ErrUnknown
		}
		return Account{}, fmt.Errorf("user %q: %w", name, err)
	}
	uid, uidOK := parseID(entry.Uid)
	gid, gidOK := parseID(entry.Gid)
	if !uidOK || !gidOK {
		return Account{}, fmt.Errorf("user %q has the unusable ids %s:%s", name, entry.Uid, entry.Gid)
	}
	return Account{UID: uid, GID: gid, entry: entry}, nil
}

// isUnknown counts a missing user database too, as in a minimal container.
func isUnknown(err error) bool {
	return errors.As(err, new(user.UnknownUserError)) ||
		errors.As(err, new(user.UnknownUserIdError)) ||
		errors.Is(err, fs.ErrNotExist)
}

// UID returns the id of the named user. A number needs no account.
func UID(name string) (int, error) {
	if uid, ok := parseID(name); ok {
		return uid, nil
	}
	a, err := Lookup(name)
	return a.UID, err
}

// Groups returns the ids of all the account's groups.
func (a Account) Groups() ([]int, error) {
	ids, err := a.entry.GroupIds()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("groups of user %q: %w", a.entry.Username, err)
	}
	groups := []int{a.GID}
	for _, id := range ids {
		if gid, ok := parseID(id); ok && gid != a.GID {
			groups = append(groups, gid)
		}
	}
	return groups, nil
}

// parseID refuses 2^32-1, which system calls read as "leave unchanged".
func parseID(s string) (int, bool) {
	id, err := strconv.ParseUint(s, 10, 32)
	return int(id), err == nil && id != 1<<32-1
}
