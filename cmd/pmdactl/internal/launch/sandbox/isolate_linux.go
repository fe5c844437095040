package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

// startIsolated starts cmd where it can bind the occupied addresses without
// touching the real ones: in a network of its own, and with a private layer
// over each socket's folder. The layers are kept below scratch.
func startIsolated(cmd *exec.Cmd, occupied Addresses, scratch string) error {
	// A child gets the namespaces of the thread that starts it.
	return onDisposableThread(func() (err error) {
		if occupied.Network {
			err = enterPrivateNetwork()
		}
		if err == nil && len(occupied.Paths) > 0 {
			err = hideSockets(occupied.Paths, scratch)
		}
		if err != nil {
			return fmt.Errorf("keeping the trial run away from the running agent's addresses: %w", err)
		}
		return cmd.Start()
	})
}

// onDisposableThread calls f on a thread that ends afterwards.
func onDisposableThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() { // The main thread never ends, and /proc/self shows its namespaces.
			defer runtime.UnlockOSThread()
			result <- onDisposableThread(f)
			return
		}
		result <- f()
	}()
	return <-result
}

// enterPrivateNetwork moves the thread to a network that has only a loopback interface.
func enterPrivateNetwork() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback)
}

// hideSockets gives the thread its own mounts, in which the sockets do not exist.
func hideSockets(paths []string, scratch string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	covered := map[string]bool{}
	for _, path := range paths {
		if dir := filepath.Dir(path); !covered[dir] {
			if err := overlay(dir, scratch); err != nil {
				return fmt.Errorf("covering %s: %w", dir, err)
			}
			covered[dir] = true
		}
		if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

// overlay sends all changes to dir into memory.
func overlay(dir, scratch string) error {
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return err
	}
	layer, err := os.MkdirTemp(scratch, "layer")
	if err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", layer, "tmpfs", 0, "mode=700"); err != nil {
		return err
	}
	// The folder is named by a descriptor, as a comma or colon in its path would be read as syntax.
	lower, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lower.Close()
	upper, work := filepath.Join(layer, "upper"), filepath.Join(layer, "work")
	err = errors.Join(os.Mkdir(upper, 0o700), os.Mkdir(work, 0o700),
		os.Chown(upper, int(stat.Uid), int(stat.Gid)), unix.Chmod(upper, stat.Mode&0o7777))
	if err != nil {
		return err
	}
	return unix.Mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=/proc/self/fd/%d,upperdir=%s,workdir=%s", lower.Fd(), upper, work))
}
