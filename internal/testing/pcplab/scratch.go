package pcplab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

// tempDir leaves room for socket paths, which end at about 100 bytes.
func tempDir() string {
	if dir := os.TempDir(); len(dir) <= 30 {
		return dir
	}
	return "/tmp"
}

// withScratch calls use with a path that all of this user's test processes
// share, and that only one of them uses at a time. Other users can read it, so
// that tests can run a binary there under another account. scripts/test sets
// PMDA_SCRATCH_DIR when it gives a run a temporary folder of its own.
func withScratch(name string, use func(path string) error) error {
	dir := filepath.Join(cmp.Or(os.Getenv("PMDA_SCRATCH_DIR"), tempDir()), "pcplab-"+strconv.Itoa(os.Getuid()))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var stat syscall.Stat_t
	if err := syscall.Lstat(dir, &stat); err != nil || int(stat.Uid) != os.Getuid() {
		return errors.Join(fmt.Errorf("%s is not ours", dir), err)
	}
	lock, err := os.Create(filepath.Join(dir, name+".lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	return use(filepath.Join(dir, name))
}

// Exclusive runs test while no other test process runs one under that name. It is for what cannot be made private.
func Exclusive(t testing.TB, name string, test func()) {
	t.Helper()
	Check(t, withScratch(name, func(string) error {
		test()
		return nil
	}))
}

// Port returns a free loopback port that no other test will be given soon. It
// lies below the range from which the kernel picks ports by itself. It needs no PCP.
func Port(t testing.TB) (port int) {
	t.Helper()
	const first, count = 20000, 12000
	Check(t, withScratch("port", func(path string) error {
		last, err := strconv.Atoi(readText(path))
		if err != nil {
			last = os.Getpid() // keeps different users apart
		}
		for i := 1; i <= count; i++ {
			offset := (last + i) % count
			port = first + offset
			if isFree(port) {
				return os.WriteFile(path, []byte(strconv.Itoa(offset)), 0o644)
			}
		}
		return errors.New("no free loopback port")
	}))
	return port
}

// isFree holds off forks, as a child's copy of the socket would keep the port busy.
func isFree(port int) bool {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	return syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}
