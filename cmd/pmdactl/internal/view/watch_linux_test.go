package view

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/internal/testing/fakeagent"
)

// openTerminal returns both ends of a new pseudo-terminal.
func openTerminal(t *testing.T) (user, program *os.File) {
	t.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Skipf("no pseudo-terminal: %v", err)
	}
	user = os.NewFile(uintptr(fd), "ptmx")
	t.Cleanup(func() { user.Close() })
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	}
	if err == nil {
		program, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { program.Close() })
	return user, program
}

func TestLiveDrawsAndRestoresTheTerminal(t *testing.T) {
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	user, program := openTerminal(t)
	before, _ := unix.IoctlGetTermios(int(program.Fd()), unix.TCGETS)
	s := newSampler(t, fakeagent.New(), Filter{})
	watch, ended := Watch{Sampler: s, First: sample(t, s), Interval: 10 * time.Millisecond}, make(chan error, 1)
	go func() { ended <- watch.Live(t.Context(), "fake", program, program) }()

	_ = user.SetReadDeadline(time.Now().Add(time.Minute))
	const enterScreen, leaveScreen = "\x1b[?1049h", "\x1b[?1049l"
	var screen string
	for _, step := range []struct{ typed, shown string }{{"", enterScreen}, {"", "▁"}, {" ", "PAUSED"}, {"q", leaveScreen}} {
		fmt.Fprint(user, step.typed)
		for buf := make([]byte, 4096); !strings.Contains(screen, step.shown); {
			n, err := user.Read(buf)
			if screen += string(buf[:n]); err != nil {
				t.Fatalf("waiting for %q: %v", step.shown, err)
			}
		}
	}
	err := <-ended
	if after, _ := unix.IoctlGetTermios(int(program.Fd()), unix.TCGETS); err != nil || *after != *before {
		t.Errorf("ended with %v; the terminal's modes went from %+v to %+v", err, before, after)
	}
}
