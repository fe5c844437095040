package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// apply sets the mode and owner of the socket that was just bound at path.
// Users whom that leaves out, such as PCP's when we may not give files away,
// get an ACL entry. If that fails too, unreachable says so.
func (access socketAccess) apply(path string) (unreachable, err error) {
	// Others may be able to write to the directory, and we may be root: hold
	// the file, so that a link swapped in cannot redirect the changes.
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	var file unix.Stat_t
	if err := unix.Fstat(fd, &file); err != nil {
		return nil, err
	}
	if file.Mode&unix.S_IFMT != unix.S_IFSOCK || file.Nlink > 1 {
		return nil, errors.New("the new socket was replaced by another file")
	}
	held := "/proc/self/fd/" + strconv.Itoa(fd)
	if err = unix.Chmod(held, socketMode); errors.Is(err, os.ErrNotExist) { // no /proc
		err = unix.Fchmodat(unix.AT_FDCWD, path, socketMode, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return nil, fmt.Errorf("set the socket's mode: %w", err)
	}
	owner := int(file.Uid)
	if access.owner != nil && unix.Fchownat(fd, "", access.owner.UID, access.owner.GID, unix.AT_EMPTY_PATH) == nil {
		owner = access.owner.UID
	}
	if users := access.others(owner); len(users) > 0 {
		if err := unix.Setxattr(held, "system.posix_acl_access", encodeACL(users), 0); err != nil {
			unreachable = fmt.Errorf("grant user ids %v access by ACL: %w", users, err)
		}
	}
	return unreachable, nil
}

// encodeACL returns the attribute that stands for mode 0660 plus read and
// write access for the given users.
func encodeACL(users []int) []byte {
	const (
		version                                         = 2
		tagOwner, tagUser, tagGroup, tagMask, tagOthers = 0x01, 0x02, 0x04, 0x10, 0x20
		readWrite, noID                                 = 6, -1
	)
	acl := binary.LittleEndian.AppendUint32(nil, version)
	add := func(tag, access uint16, id int) {
		acl = binary.LittleEndian.AppendUint16(acl, tag)
		acl = binary.LittleEndian.AppendUint16(acl, access)
		acl = binary.LittleEndian.AppendUint32(acl, uint32(id))
	}
	add(tagOwner, readWrite, noID)
	for _, uid := range slices.Compact(slices.Sorted(slices.Values(users))) {
		add(tagUser, readWrite, uid)
	}
	add(tagGroup, readWrite, noID)
	add(tagMask, readWrite, noID)
	add(tagOthers, 0, noID)
	return acl
}
