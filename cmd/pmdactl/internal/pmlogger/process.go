package pmlogger

import (
	"strconv"
	"strings"
	"syscall"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
)

// A status is what the kernel says about a process. That of one that has ended is zero.
type status struct {
	name            string
	stopped         bool
	owner           syscall.Credential
	caught, blocked signalSet
}

type signalSet uint64

func (s signalSet) has(sig syscall.Signal) bool { return s&(1<<(sig-1)) != 0 }

func readStatus(pid int) status {
	fields := proc.Process(pid).Status()
	const effective = 1 // It follows the real id.
	uids, gids := fields.IDs("Uid"), fields.IDs("Gid")
	if len(uids) <= effective || len(gids) <= effective || strings.HasPrefix(fields["State"], "Z") {
		return status{}
	}
	return status{
		name:    fields["Name"],
		stopped: strings.HasPrefix(fields["State"], "T"),
		owner:   syscall.Credential{Uid: uids[effective], Gid: gids[effective], Groups: fields.IDs("Groups")},
		caught:  parseSignals(fields["SigCgt"]),
		blocked: parseSignals(fields["SigBlk"]),
	}
}

func parseSignals(hex string) signalSet {
	set, _ := strconv.ParseUint(hex, 16, 64) // The kernel wrote it.
	return signalSet(set)
}

func (s status) isLoggerOf(uid uint32) bool { return s.name == "pmlogger" && s.owner.Uid == uid }

func (s status) isStopped() bool { return s.stopped }

// isBusy reports whether pmlogger is making a record, during which it blocks its timer's signal.
func (s status) isBusy() bool { return s.blocked.has(syscall.SIGALRM) }

// hasStarted reports whether pmlogger has read its configuration and opened an
// archive. Only then does it catch SIGUSR2, which until then would end it.
func (s status) hasStarted() bool { return s.caught.has(syscall.SIGUSR2) }
