package socket

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/pmdago/pmda/internal/host/transport"
)

// Listen opens the hub's socket, and makes its folder if there is none. Containers
// mount that folder and services trust its owner, so it must be the hub's alone.
// It is never removed, because a mount would not follow it to a new one.
func Listen(path string, log *slog.Logger) (net.Listener, error) {
	folder := filepath.Dir(path)
	err := os.Mkdir(folder, 0o755)
	if err == nil {
		err = os.Chmod(folder, 0o755) // whatever the umask
	} else if errors.Is(err, fs.ErrExist) {
		err = checkFolder(folder, filepath.Base(path))
	}
	if err != nil {
		return nil, fmt.Errorf("the socket needs a folder of its own, owned by user id %d: %w", os.Geteuid(), err)
	}
	return transport.ListenPublic(path, log)
}

func checkFolder(folder, socket string) error {
	info, err := os.Stat(folder)
	if err != nil {
		return err
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() && os.Geteuid() != 0 {
		return fmt.Errorf("%s belongs to user id %d", folder, owner)
	}
	if info.Mode()&0o022 != 0 {
		return fmt.Errorf("other users can write to %s", folder)
	}
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.Name() != socket {
			return fmt.Errorf("%s also holds %s", folder, entry.Name())
		}
	}
	return err
}
