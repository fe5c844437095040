package pmlogger

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

func procFile(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

func readArgs(pid int) []string {
	text, _ := os.ReadFile(procFile(pid, "cmdline")) // A process that has ended has none.
	return strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
}

// A status is what the kernel says about a process. That of one that has ended is zero.
type status struct {
	name    string
	stopped bool
	owner   syscall.Credential
	caught  signalSet
}

type signalSet uint64

func (s signalSet) has(sig syscall.Signal) bool { return s&(1<<(sig-1)) != 0 }

func readStatus(pid int) status {
	text, _ := os.ReadFile(procFile(pid, "status"))
	fields := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}
	const effective = 1 // It follows the real id.
	uids, gids := parseIDs(fields["Uid"]), parseIDs(fields["Gid"])
	if len(uids) <= effective || len(gids) <= effective || strings.HasPrefix(fields["State"], "Z") {
		return status{}
	}
	return status{
		name:    fields["Name"],
		stopped: strings.HasPrefix(fields["State"], "T"),
		owner:   syscall.Credential{Uid: uids[effective], Gid: gids[effective], Groups: parseIDs(fields["Groups"])},
		caught:  parseSignals(fields["SigCgt"]),
	}
}

func parseIDs(list string) (ids []uint32) {
	for word := range strings.FieldsSeq(list) {
		if id, err := strconv.ParseUint(word, 10, 32); err == nil {
			ids = append(ids, uint32(id))
		}
	}
	return ids
}

func parseSignals(hex string) signalSet {
	set, _ := strconv.ParseUint(hex, 16, 64) // The kernel wrote it.
	return signalSet(set)
}

func (s status) isLoggerOf(uid uint32) bool { return s.name == "pmlogger" && s.owner.Uid == uid }

func (s status) isStopped() bool { return s.stopped }

// hasStarted reports whether pmlogger has read its configuration and opened an
// archive. Only then does it catch SIGUSR2, which until then would end it.
func (s status) hasStarted() bool { return s.caught.has(syscall.SIGUSR2) }
