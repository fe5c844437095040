package launch

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// Log returns the end of what the program has logged or printed.
func (a *Agent) Log() string { return a.sandbox.Log() }

// Warnings returns the lines of the log that log/slog marks as warnings or errors.
func (a *Agent) Warnings() string { return warnings(a.Log()) }

// warningLine matches slog's default, text and JSON formats.
var warningLine = regexp.MustCompile(`(?m)^(\S+ \S+ |time=\S+ level=|\{"time":"[^"]*","level":")(WARN|ERROR)\b.*`)

func warnings(log string) string {
	return strings.Join(slices.Compact(warningLine.FindAllString(log, -1)), "\n")
}

// Diagnose adds to an error from talking to the agent how its program ended, or
// else the likely cause.
func (a *Agent) Diagnose(err error) error {
	drop, _ := errors.AsType[*pmcd.DropError](err)
	inHandshake := drop != nil && drop.During == "handshake"
	switch {
	case err == nil: // The cases below would wait for a healthy agent to end.
	case errors.Is(err, pmcd.ErrNotPDU) && a.onPipe():
		if a.ended() && !a.process.State().Success() {
			err = fmt.Errorf("%w; the agent ended with %v", err, a.process.State())
		}
		return fmt.Errorf("%w: standard output carries the protocol, so print to standard error%s", err, a.hubHint())
	case (drop == nil || errors.Is(err, pmcd.ErrGone)) && a.ended():
		return fmt.Errorf("%w: the agent ended with %v", err, a.process.State())
	case inHandshake && a.onPipe() && errors.Is(err, pmcd.ErrLate):
		return fmt.Errorf("%w: if the agent listens on a socket, say where with --socket%s", err, a.hubHint())
	case inHandshake && a.Attached() && a.hub == nil && errors.Is(err, pmcd.ErrGone):
		return fmt.Errorf("%w: the agent may not admit this user; its log will say", err)
	case errors.Is(err, pmcd.ErrLate) && !inHandshake:
		return fmt.Errorf("%w: pmcd would drop the agent; allow it longer with --timeout, or with --notready if it is starting", err)
	}
	return err
}

// ended waits a moment for the program to end, and for the last of its output.
func (a *Agent) ended() bool {
	if a.process == nil || !a.process.Wait(time.Second) {
		return false
	}
	if a.drained != nil {
		select {
		case <-a.drained:
		case <-time.After(time.Second): // A child that left the group may hold the pipe.
		}
	}
	return true
}

// Explain is Diagnose followed by the log. Call it before Stop.
func (a *Agent) Explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return a.WithLog(a.Diagnose(err))
}

// WithLog adds the program's log to an error that is not nil.
func (a *Agent) WithLog(err error) error {
	log := a.Log()
	if err == nil || log == "" {
		return err
	}
	err = fmt.Errorf("%w\nThe agent's log:\n  %s", err, strings.ReplaceAll(log, "\n", "\n  "))
	if m := a.o.Config.Manifest; m != nil && len(m.Secrets) > 0 && !a.sandbox.StartsAsUs() && strings.Contains(log, "permission denied") {
		return fmt.Errorf("%w\nThis pmcd starts agents as its own user, who cannot read root's secrets. Have it use pmdaroot, with PMCD_ROOT_AGENT=1", err)
	}
	return err
}
