package pmlogger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
)

// signalScript sends the process $1 each signal that it reads, as that process's own
// user. It runs in a session of its own, so that it still sends CONT if we are killed.
const signalScript = `trap '' HUP INT TERM
while read -r signal; do kill -s "$signal" "$1"; done
kill -s CONT "$1"`

// CheckMovable says why the logger cannot be moved to a new archive, if it cannot.
// pmlogger moves by executing itself again, with the same command line.
func (l *Logger) CheckMovable() error {
	switch err := l.checkOurs(); {
	case err != nil:
		return err
	case !strings.Contains(l.options.archive, "%") && !l.Pushes():
		return errors.New("its archive has a fixed name")
	case l.Config == "":
		return errors.New("it read its configuration from standard input")
	}
	return nil
}

func (l *Logger) checkOurs() error {
	if us := os.Geteuid(); us != 0 && us != l.UID() {
		return fmt.Errorf("it belongs to user id %d", l.UID())
	}
	return nil
}

// A hold is a logger's time of being stopped.
type hold struct {
	script  *exec.Cmd
	signals io.WriteCloser // the input of script
	moves   bool           // the logger is to go on in a new archive
}

// Hold stops the logger, so that it does not see an agent change. The caller
// must call [Logger.Release]. If this process dies first, the logger is released.
//
// A logger that can be moved ends its archive now, and is stopped before it
// connects to pmcd again. It would not do to stop it first and move it
// later: PCP 7 makes any record that has fallen due, and exits on the change.
func (l *Logger) Hold(ctx context.Context) error { return l.stop(ctx, true) }

// Pause is like [Logger.Hold], but the logger keeps its archive. It is for a change after which every metric is as it was.
func (l *Logger) Pause(ctx context.Context) error { return l.stop(ctx, false) }

func (l *Logger) stop(ctx context.Context, moves bool) error {
	err := cmp.Or(l.checkOurs(), l.CheckRunning())
	if err == nil {
		err = l.startScript(ctx, moves)
	}
	if err != nil {
		return fmt.Errorf("cannot hold %v: %w", l, err)
	}
	if moves && l.CheckMovable() == nil {
		for range 3 {
			if err = l.stopBetweenArchives(ctx); !errors.Is(err, errTooSoon) {
				break
			}
		}
	} else {
		err = l.stopWhenIdle(ctx)
	}
	if err != nil {
		_ = l.endScript() // The first error says more.
		return fmt.Errorf("cannot hold %v: %w", l, err)
	}
	return nil
}

func (l *Logger) startScript(ctx context.Context, moves bool) (err error) {
	h := &hold{script: l.command(context.WithoutCancel(ctx), "/bin/sh", "-c", signalScript, "pmdactl-hold", strconv.Itoa(l.PID)), moves: moves}
	if h.signals, err = h.script.StdinPipe(); err != nil {
		return err
	}
	if err = h.script.Start(); err == nil {
		l.hold = h
	}
	return err
}

// endScript waits until the script has sent CONT.
func (l *Logger) endScript() error {
	h := l.hold
	l.hold = nil
	if err := errors.Join(h.signals.Close(), h.script.Wait()); err != nil {
		return fmt.Errorf("cannot signal %v: %w", l, err)
	}
	return nil
}

var errTooSoon = errors.New("it began its next archive too soon")

// stopWhenIdle stops the logger while it waits for its next record. A SIGUSR2 that
// interrupts it while it checks its metrics with pmcd makes it exit.
func (l *Logger) stopWhenIdle(ctx context.Context) error {
	patience := time.Now().Add(10 * time.Second) // A logger that is always behind is never idle.
	ready := func(s status) bool { return s.hasStarted() && (!s.isBusy() || time.Now().After(patience)) }
	for {
		if err := l.await(ctx, ready); err != nil {
			return err
		}
		if err := l.signal(ctx, "STOP", status.isStopped); err != nil || ready(readStatus(l.PID)) {
			return err
		}
		if err := l.signal(ctx, "CONT", func(s status) bool { return !s.isStopped() }); err != nil {
			return err
		}
	}
}

func (l *Logger) stopBetweenArchives(ctx context.Context) error {
	if err := l.stopWhenIdle(ctx); err != nil {
		return err
	}
	l.isInNewArchive()
	// pcp.conf is the first file that it opens. Had it connected already, it would not outlive a restart of pmcd.
	defer block(cmp.Or(os.Getenv("PCP_CONF"), os.Getenv("PCP_DIR")+"/etc/pcp.conf"))()
	if _, err := fmt.Fprintln(l.hold.signals, "USR2"); err != nil {
		return err
	}
	// Where that file cannot be blocked, the logger may be in its next archive before we look.
	tooSoon := false
	err := l.signal(ctx, "CONT", func(s status) bool {
		tooSoon = l.isInNewArchive()
		return tooSoon || !s.hasStarted()
	})
	if err != nil {
		return fmt.Errorf("waiting for it to end its archive: %w", err)
	}
	if tooSoon {
		return errTooSoon
	}
	return l.signal(ctx, "STOP", status.isStopped)
}

// signal has the script send a signal, and waits for its effect.
func (l *Logger) signal(ctx context.Context, name string, done func(status) bool) error {
	if _, err := fmt.Fprintln(l.hold.signals, name); err != nil {
		return err
	}
	return l.await(ctx, done)
}

// EndArchive has a paused logger go on in a new archive after all. That saves it
// from a change unless it is PCP 7's and a record has fallen due.
func (l *Logger) EndArchive() error {
	if err := l.CheckMovable(); err != nil {
		return fmt.Errorf("cannot move %v to a new archive: %w", l, err)
	}
	l.isInNewArchive()
	l.hold.moves = true
	_, err := fmt.Fprintln(l.hold.signals, "USR2")
	return err
}

// Release lets a held or paused logger go on, even if ctx has ended. After a
// hold it waits until [Logger.Archive] is a new one, or says why it cannot be.
func (l *Logger) Release(ctx context.Context) error {
	moves := l.hold.moves
	if err := l.endScript(); err != nil || !moves {
		return err
	}
	if err := l.CheckMovable(); err != nil {
		return fmt.Errorf("cannot move %v to a new archive: %w", l, err)
	}
	if err := l.await(ctx, func(status) bool { return l.isInNewArchive() }); err != nil {
		return fmt.Errorf("%v has not begun a new archive: %w", l, err)
	}
	return nil
}

// Move has the logger read its configuration again and begin a new archive, and waits for that.
func (l *Logger) Move(ctx context.Context) error {
	if err := l.Pause(ctx); err != nil {
		return err
	}
	return cmp.Or(l.EndArchive(), l.Release(ctx))
}

// isInNewArchive reports whether the logger has written its control file again since the last look.
// Its archive's name does not tell, as that of a logger that pushes stays the same.
func (l *Logger) isInNewArchive() bool {
	control, ok := readControlFile(l.get, l.PID)
	if !ok || control.owner != l.owner.Uid || control.archive == l.Archive && control.written.Equal(l.began) {
		return false
	}
	l.Archive, l.began = control.archive, control.written
	return true
}

// ErrExited means that a logger is no longer running.
var ErrExited = errors.New("it has exited; its log is beside its archive")

// CheckRunning returns [ErrExited] if the process is no longer this logger.
func (l *Logger) CheckRunning() error {
	return l.await(context.Background(), func(status) bool { return true })
}

// await waits until done holds for the logger's process.
func (l *Logger) await(ctx context.Context, done func(status) bool) error {
	for {
		s := readStatus(l.PID)
		if !s.isLoggerOf(l.owner.Uid) {
			return ErrExited
		}
		if done(s) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Millisecond):
		}
	}
}

// A status is that of a pmlogger's process.
type status proc.Status

func readStatus(pid int) status { return status(proc.Process(pid).Status()) }

func (s status) isLoggerOf(uid uint32) bool { return s.Name == "pmlogger" && s.Owner.Uid == uid }

func (s status) isStopped() bool { return s.Stopped }

// isBusy reports whether pmlogger is making a record, during which it blocks its timer's signal.
func (s status) isBusy() bool { return s.Blocked.Has(syscall.SIGALRM) }

// hasStarted reports whether pmlogger has read its configuration and opened an
// archive. Only then does it catch SIGUSR2, which until then would end it.
func (s status) hasStarted() bool { return s.Caught.Has(syscall.SIGUSR2) }
