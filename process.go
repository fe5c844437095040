package pmda

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/pmdago/pmda/internal/host/daemon"
	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/about"
)

// Parse parses args with fs, and sets a's fields from PCP's standard flags:
// -d -D -h -i -6 -u -p -l -U -? and their long forms, in getopt's spellings too.
// A flag that fs already defines keeps its meaning. As in C agents, -h names the
// help file; -? and --help print the usage and give [flag.ErrHelp].
//
// [Agent.Main] calls it. A program with another flag library sets the fields.
func (a *Agent) Parse(fs *flag.FlagSet, args []string) error {
	before := daemon.Flags{
		Domain: a.Domain, Kind: ioKinds[a.IO], Addr: a.Addr,
		Debug: a.Debug, HelpFile: a.HelpFile, LogFile: a.LogFile, User: a.User,
	}
	f := before
	if err := daemon.Parse(fs, args, &f); err != nil {
		return err
	}
	if about.Trial() != "" {
		a.flags = daemon.ListFlags(fs)
	}
	// A field that no flag changed may be bound to one of the program's own flags.
	update(&a.Domain, before.Domain, f.Domain)
	update(&a.Addr, before.Addr, f.Addr)
	update(&a.Debug, before.Debug, f.Debug)
	update(&a.HelpFile, before.HelpFile, f.HelpFile)
	update(&a.LogFile, before.LogFile, f.LogFile)
	update(&a.User, before.User, f.User)
	for io := Pipe; io <= Unix; io++ {
		if f.Kind != before.Kind && f.Kind == ioKinds[io] {
			a.IO = io
		}
	}
	return nil
}

func update[T comparable](field *T, before, after T) {
	if after != before {
		*field = after
	}
}

// OpenLog sends the whole process's standard error to a.LogFile. If that is a
// regular file already, it first becomes LogFile.prev.
//
// [Agent.Main] calls it. An agent inside another program should not.
func (a *Agent) OpenLog() error {
	if about.Trial() != "" {
		return nil // pmdactl reads standard error, and the installed agent's log must stay.
	}
	conf := a.pcpConf()
	path := a.LogFile
	if path == "" {
		// pmcd starts its agents in its log directory.
		if ioKinds[a.IO] != transport.Pipe && !sameFile(".", filepath.Join(conf.Get("PCP_LOG_DIR"), "pmcd")) {
			return nil
		}
		path = a.Name + ".log"
	}
	owner := a.User
	if owner == "" {
		owner = conf.Get("PCP_USER")
	}
	if err := daemon.OpenLog(path, owner); err != nil {
		return fmt.Errorf("pmda: %w", err)
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// SetUser switches every thread of the process to a.User and that user's
// groups, for good. With no User, root becomes PCP's user, and other users stay
// as they are. An account that the host does not know is an error.
//
// [Agent.Main] calls it. An agent inside another program should not.
func (a *Agent) SetUser() error {
	user := a.User
	if user == "" {
		if os.Geteuid() != 0 {
			return nil
		}
		user = a.pcpConf().Get("PCP_USER")
	}
	err := daemon.SetUser(user)
	if a.User == "" && err != nil {
		return fmt.Errorf("pmda: cannot give up root for PCP's user: %w; name another account with -U, or stay root with -U root", err)
	}
	if err != nil {
		return fmt.Errorf("pmda: %w", err)
	}
	return nil
}
