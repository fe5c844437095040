package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/retry"
)

// exitTimeout is how long an agent gets to end, after a hang-up and after each signal.
const exitTimeout = 2 * time.Second

func runs(p proc.Process, command []string) bool { return index(p.Args(), command) >= 0 }

// processesOf returns the processes that pmcd, or its pmdaroot, started for an
// agent. Those of a socket agent include orphans of an earlier pmcd, which hold its address.
func processesOf(o *Agent, pmcd proc.Process) []proc.Process {
	if len(o.Process) == 0 {
		return nil
	}
	return slices.DeleteFunc(proc.All(), func(p proc.Process) bool {
		if !runs(p, o.Process) {
			return true
		}
		started := pmcd != 0 && (p.Parent() == pmcd || p.Parent().Parent() == pmcd)
		orphaned := o.Kind.IsSocket() && p.Parent() == 1
		return !started && !orphaned
	})
}

// stop ends the processes of an agent that pmcd has let go. pmcd only closes
// the channel, which ends neither a hung agent nor one that keeps listening.
func stop(ctx context.Context, o *Agent, running []proc.Process) error {
	gone := func() bool {
		running = slices.DeleteFunc(running, func(p proc.Process) bool { return !runs(p, o.Process) })
		return len(running) == 0
	}
	if !o.Kind.IsSocket() && retry.Until(ctx, exitTimeout, gone) {
		return nil
	}
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if err := ctx.Err(); err != nil || gone() {
			return err
		}
		for _, p := range running {
			if err := syscall.Kill(int(p), sig); err != nil && !errors.Is(err, syscall.ESRCH) {
				return fmt.Errorf("ending process %d of %s: %w", p, o.Name, err)
			}
		}
		if retry.Until(ctx, exitTimeout, gone) {
			return nil
		}
	}
	return fmt.Errorf("process %d of %s does not end", running[0], o.Name)
}
