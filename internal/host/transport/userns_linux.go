package transport

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
)

// IsUnmapped reports whether uid, as the kernel gave it for a peer or a file,
// may stand for a user who is not mapped into this process's user namespace.
// All of those get one id, and cannot be told from its own user.
func IsUnmapped(uid int) bool { return uid == overflowUID() && !mapsEveryUser() }

var overflowUID = sync.OnceValue(func() int {
	text, _ := os.ReadFile("/proc/sys/kernel/overflowuid")
	if uid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return uid
	}
	return 65534 // the kernel's default
})

// mapsEveryUser reports false if it cannot tell.
func mapsEveryUser() bool {
	text, err := os.ReadFile("/proc/self/uid_map")
	if errors.Is(err, fs.ErrNotExist) {
		_, err := os.Stat("/proc/self")
		return err == nil // The kernel has no user namespaces.
	}
	var mapped uint64
	for line := range strings.Lines(string(text)) {
		var inside, outside, count uint64
		if _, err := fmt.Sscan(line, &inside, &outside, &count); err == nil {
			mapped += count
		}
	}
	return mapped == 1<<32-1
}
