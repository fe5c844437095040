// Package account finds users and groups by name or number, as the host does.
// A static binary reads only /etc/passwd and /etc/group, so for accounts in
// LDAP, sssd or systemd's userdb it asks getent(1).
package account

import (
	"errors"
	"fmt"
	"io/fs"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

var (
	// ErrUnknown means that there is no such account.
	ErrUnknown = errors.New("no such user")
	// ErrUnknownGroup means that there is no such group.
	ErrUnknownGroup = errors.New("no such group")
)

// An Account is a user of this machine.
type Account struct {
	Name     string
	UID, GID int
}

// Lookup finds the account with the given name or, failing that, number.
func Lookup(name string) (Account, error) {
	entry, err := findUser(name)
	if err != nil {
		return Account{}, fmt.Errorf("user %q: %w", name, err)
	}
	uid, uidOK := parseID(entry.Uid)
	gid, gidOK := parseID(entry.Gid)
	if !uidOK || !gidOK {
		return Account{}, fmt.Errorf("user %q has the unusable ids %s:%s", name, entry.Uid, entry.Gid)
	}
	return Account{Name: entry.Username, UID: uid, GID: gid}, nil
}

func findUser(name string) (*user.User, error) {
	entry, err := user.Lookup(name)
	if _, numeric := parseID(name); err != nil && numeric {
		entry, err = user.LookupId(name)
	}
	if !isUnknown(err) {
		return entry, err
	}
	line, err := getent("passwd", name)
	if err != nil {
		return nil, err
	}
	fields := strings.Split(line, ":")
	// getent takes "+0" and " 0" for numbers, which would make them root.
	if len(fields) < 4 || fields[2] != name && looksNumeric(name) {
		return nil, ErrUnknown
	}
	return &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3]}, nil
}

// isUnknown counts a missing database too, as in a minimal container.
func isUnknown(err error) bool {
	return errors.As(err, new(user.UnknownUserError)) ||
		errors.As(err, new(user.UnknownUserIdError)) ||
		errors.As(err, new(user.UnknownGroupError)) ||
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

// GID returns the id of the named group. A number needs no group.
func GID(name string) (int, error) {
	if gid, ok := parseID(name); ok {
		return gid, nil
	}
	id, err := findGroup(name)
	if err != nil {
		return 0, fmt.Errorf("group %q: %w", name, err)
	}
	gid, ok := parseID(id)
	if !ok {
		return 0, fmt.Errorf("group %q has the unusable id %s", name, id)
	}
	return gid, nil
}

func findGroup(name string) (id string, err error) {
	entry, err := user.LookupGroup(name)
	if err == nil {
		return entry.Gid, nil
	}
	if !isUnknown(err) {
		return "", err
	}
	line, err := getent("group", name)
	if err != nil {
		return "", err
	}
	fields := strings.Split(line, ":")
	if len(fields) < 3 || looksNumeric(name) {
		return "", ErrUnknownGroup
	}
	return fields[2], nil
}

// Groups returns the ids of all the account's groups, with its own first.
func (a Account) Groups() ([]int, error) {
	entry := user.User{Username: a.Name, Gid: strconv.Itoa(a.GID)}
	ids, err := entry.GroupIds()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("groups of user %q: %w", a.Name, err)
	}
	// Not every getent knows this database, and a missing group only takes rights away.
	if line, err := getent("initgroups", a.Name); err == nil {
		ids = append(ids, strings.Fields(strings.TrimPrefix(line, a.Name))...)
	}
	groups := []int{a.GID}
	for _, id := range ids {
		if gid, ok := parseID(id); ok && !slices.Contains(groups, gid) {
			groups = append(groups, gid)
		}
	}
	return groups, nil
}

// Credential returns what root needs to start a program as this account.
func (a Account) Credential() (*syscall.Credential, error) {
	groups, err := a.Groups()
	if err != nil {
		return nil, err
	}
	c := &syscall.Credential{Uid: uint32(a.UID), Gid: uint32(a.GID)}
	for _, gid := range groups {
		c.Groups = append(c.Groups, uint32(gid))
	}
	return c, nil
}

// parseID refuses 2^32-1, which system calls read as "leave unchanged".
func parseID(s string) (int, bool) {
	id, err := strconv.ParseUint(s, 10, 32)
	return int(id), err == nil && id != 1<<32-1
}

func looksNumeric(name string) bool { return strings.Trim(name, "+-0123456789 \t\n\v\f\r") == "" }
