package pmlogger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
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
	case !strings.Contains(l.options.archive, "%"):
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

// A Held is a set of loggers that are stopped. The zero value, and nil, hold none.
type Held struct{ holds []*hold }

type hold struct {
	logger  *Logger
	script  *exec.Cmd
	signals io.WriteCloser // the input of script
}

// Hold stops loggers, so that they do not see an agent change. The caller must
// call Release or Move. If this process dies first, they are released.
//
// A logger that can be moved ends its archive now, and is stopped before it
// reads its configuration again. It would not do to stop it first and move it
// later: PCP 7 makes any record that has fallen due, and exits on the change.
//
// The error names the loggers that could not be stopped. The others are held even so.
func Hold(ctx context.Context, loggers ...*Logger) (*Held, error) {
	return holdAll(ctx, loggers, true)
}

// Pause is like [Hold], but each logger keeps its archive. It is for a change
// after which every metric is as it was. The caller must call Release.
func Pause(ctx context.Context, loggers ...*Logger) (*Held, error) {
	return holdAll(ctx, loggers, false)
}

func holdAll(ctx context.Context, loggers []*Logger, endArchives bool) (*Held, error) {
	held := new(Held)
	var errs []error
	for _, l := range loggers {
		h, err := l.hold(ctx, endArchives)
		if err != nil {
			errs = append(errs, fmt.Errorf("cannot hold %v: %w", l, err))
			continue
		}
		held.holds = append(held.holds, h)
	}
	return held, errors.Join(errs...)
}

func (l *Logger) hold(ctx context.Context, endArchive bool) (*hold, error) {
	if err := l.checkOurs(); err != nil {
		return nil, err
	}
	if err := l.CheckRunning(); err != nil {
		return nil, err
	}
	h := &hold{logger: l}
	h.script = l.command(context.WithoutCancel(ctx), "/bin/sh", "-c", signalScript, "pmdactl-hold", strconv.Itoa(l.PID))
	var err error
	if h.signals, err = h.script.StdinPipe(); err != nil {
		return nil, err
	}
	if err := h.script.Start(); err != nil {
		return nil, err
	}
	if endArchive && l.CheckMovable() == nil {
		for range 3 {
			if err = h.stopBetweenArchives(ctx); !errors.Is(err, errTooSoon) {
				break
			}
		}
	} else {
		err = h.signal(ctx, "STOP", status.isStopped)
	}
	if err != nil {
		_ = h.release() // The first error says more.
		return nil, err
	}
	return h, nil
}

var errTooSoon = errors.New("it began its next archive too soon")

func (h *hold) stopBetweenArchives(ctx context.Context) error {
	l := h.logger
	if err := l.await(ctx, status.hasStarted); err != nil {
		return err
	}
	l.refreshArchive()
	old := l.Archive
	defer l.blockConfig()()
	if _, err := fmt.Fprintln(h.signals, "USR2"); err != nil {
		return err
	}
	// CONT is for a logger that something else had stopped. Where its configuration
	// cannot be blocked, the logger may be in its next archive before we look.
	err := h.signal(ctx, "CONT", func(s status) bool { return !s.hasStarted() || l.refreshArchive() != old })
	if err != nil {
		return fmt.Errorf("waiting for it to end its archive: %w", err)
	}
	if l.Archive != old {
		return errTooSoon
	}
	return h.signal(ctx, "STOP", status.isStopped)
}

// signal has the script send a signal, and waits for its effect.
func (h *hold) signal(ctx context.Context, name string, done func(status) bool) error {
	if _, err := fmt.Fprintln(h.signals, name); err != nil {
		return err
	}
	return h.logger.await(ctx, done)
}

// release ends the script, and waits until it has sent CONT.
func (h *hold) release() error {
	if err := errors.Join(h.signals.Close(), h.script.Wait()); err != nil {
		return fmt.Errorf("cannot signal %v: %w", h.logger, err)
	}
	return nil
}

// Release lets the loggers go on, without waiting for them. After Move it does nothing.
func (h *Held) Release() error {
	var errs []error
	for _, hold := range h.take() {
		errs = append(errs, hold.release())
	}
	return errors.Join(errs...)
}

// Move releases the loggers, and waits until each has read its configuration and
// [Logger.Archive] is a new one. The error names those that cannot be moved.
// Even if ctx has ended, none is left stopped.
func (h *Held) Move(ctx context.Context) error {
	var errs []error
	var moving []*Logger
	for _, hold := range h.take() {
		l := hold.logger
		if err := hold.release(); err != nil {
			errs = append(errs, err)
		} else if err := l.CheckMovable(); err != nil {
			errs = append(errs, fmt.Errorf("cannot move %v to a new archive: %w", l, err))
		} else {
			moving = append(moving, l)
		}
	}
	for _, l := range moving {
		errs = append(errs, l.awaitNewArchive(ctx))
	}
	return errors.Join(errs...)
}

func (h *Held) take() (holds []*hold) {
	if h != nil {
		holds, h.holds = h.holds, nil
	}
	return holds
}

// Move has the logger read its configuration again and begin a new archive, and waits for that.
func (l *Logger) Move(ctx context.Context) error {
	err := l.CheckMovable()
	if err == nil {
		err = l.await(ctx, status.hasStarted)
	}
	if err == nil {
		l.refreshArchive()
		_, err = l.output(ctx, "/bin/sh", "-c", `kill -s USR2 "$1" && kill -s CONT "$1"`, "pmdactl-move", strconv.Itoa(l.PID))
	}
	if err != nil {
		return fmt.Errorf("cannot move %v to a new archive: %w", l, err)
	}
	return l.awaitNewArchive(ctx)
}

func (l *Logger) awaitNewArchive(ctx context.Context) error {
	old := l.Archive
	if err := l.await(ctx, func(status) bool { return l.refreshArchive() != old }); err != nil {
		return fmt.Errorf("%v has not begun a new archive: %w", l, err)
	}
	return nil
}

// refreshArchive updates l.Archive from the control file, if there is one, and returns it.
func (l *Logger) refreshArchive() string {
	if control, ok := readControlFile(l.get, l.PID); ok && control.owner == l.owner.Uid {
		l.Archive = control.archive
	}
	return l.Archive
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
