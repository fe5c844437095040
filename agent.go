package pmda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/guard/override"
	"github.com/pmdago/pmda/internal/host/daemon"
	"github.com/pmdago/pmda/internal/host/helpfile"
	"github.com/pmdago/pmda/internal/host/pcpconf"
	"github.com/pmdago/pmda/internal/host/pmdaroot"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/pcp"
)

// IO is the kind of channel between an agent and pmcd. The zero value acts as
// [Pipe].
type IO int

// The kinds of channel. With a socket, the agent listens and pmcd dials.
const (
	Pipe IO = iota + 1 // standard input and output, when pmcd starts the agent
	Inet               // TCP on 127.0.0.1
	IPv6               // TCP on ::1
	Unix               // a Unix-domain socket
)

var ioKinds = map[IO]transport.Kind{
	0: transport.Pipe, Pipe: transport.Pipe, Inet: transport.Inet, IPv6: transport.IPv6, Unix: transport.Unix,
}

// String returns pmcd.conf's word for io: "pipe", "inet", "ipv6" or "unix".
func (io IO) String() string {
	if kind, ok := ioKinds[io]; ok {
		return kind.String()
	}
	return fmt.Sprintf("IO(%d)", int(io))
}

// An Agent holds the settings of one agent. Only Name and Domain are required, and
// [Agent.Publish] needs no Domain.
// Where a comment names a flag, [Agent.Parse] lets that flag override the field.
//
// Set the fields before calling a method, and leave them alone while one runs.
type Agent struct {
	// Name is the agent's name in pmcd.conf and its "agent" label, and usually
	// the first component of its metrics' names.
	Name string

	// Domain is the agent's number in pmcd.conf, from 1 to 510 (-d).
	Domain int

	// IO and Addr say how pmcd reaches the agent (-p, -i, -6, -u). Addr is a
	// port number or a service name for Inet and IPv6, and a path for Unix.
	// For [Agent.Publish] it is the path of the hub's socket.
	IO   IO
	Addr string

	// Replica, for [Agent.Publish], is one word that tells this process from others
	// of the same Name, which are then served side by side. Each metric has instances
	// named REPLICA, or REPLICA::INSTANCE, with a "replica" label. Reuse the words:
	// a process continues the series of the last one that had its word.
	Replica string

	// AllowUsers lists the accounts, by name or number, that may connect to a
	// socket. A peer can claim any client's identity, so the default is only
	// root, PCP's user and the agent's own.
	AllowUsers []string

	// Timeout bounds how long a request waits for callbacks. The default is two
	// seconds; keep it well under pmcd's own limit, which by default is five.
	Timeout time.Duration

	// StateDir is an existing directory in which ids are kept between runs. The
	// default is $PCP_VAR_DIR/config/pmda. If it cannot be written, the agent
	// warns once and serves on.
	StateDir string

	// Credentials and Containers ask pmcd to say who each client is, and which
	// container it names. See [Client].
	Credentials, Containers bool

	// StartsNotReady must be set if, and only if, the agent's line in pmcd.conf
	// has the keyword notready. A slow start does not need it: see [Agent.Main].
	StartsNotReady bool

	// Logger receives the agent's log. The default is [slog.Default].
	Logger *slog.Logger

	// LogFile is where [Agent.OpenLog] sends standard error (-l); "-" leaves it
	// alone. The default is NAME.log when pmcd starts the agent, and else "-".
	LogFile string

	// Debug is a comma-separated list of PCP's debug options (-D). "libpmda"
	// logs connections, "pdu" traces the protocol, and others are accepted.
	Debug string

	// HelpFile names help compiled by PCP's newhelp, less its extension (-h).
	// It serves whatever has no help of its own.
	HelpFile string

	// User is the account that [Agent.SetUser] switches to (-U). By default a
	// process started as root becomes PCP's user; say "root" to stay.
	User string

	// PrivilegedSetup, if set, is called by [Agent.Main] before it gives up root, to read
	// a secret or open a socket that User may not. It runs after flags are parsed,
	// and before the set-up function. pmcd is answered meanwhile, the context ends
	// when the agent does, and an error ends the agent.
	//
	// It is called even if the agent was not started as root.
	PrivilegedSetup func(context.Context) error

	// Wrap, if set, gives the Handler that [Agent.Main] serves in place of its
	// Registry. It is called before PrivilegedSetup and the set-up function, and the
	// Handler is asked while those run.
	Wrap func(*Registry) Handler

	// Cleanup, if set, is called by [Agent.Main] just before it exits, whether or
	// not the set-up function has run or returned, and after its context has
	// ended. It is given one second, but pmcd kills the agents that it started
	// about 150 ms after it hangs up.
	Cleanup func()

	connected bool         // guarded by agentMu
	flags     []about.Flag // kept by Parse in a trial run
}

// agentMu is not a field, so that an Agent may be copied.
var agentMu sync.Mutex

func (a *Agent) swapConnected(connected bool) (was bool) {
	agentMu.Lock()
	defer agentMu.Unlock()
	was, a.connected = a.connected, connected
	return was
}

func (a *Agent) snapshot() Agent {
	agentMu.Lock()
	defer agentMu.Unlock()
	return *a
}

const defaultTimeout = 2 * time.Second

// settings is an Agent, checked and with its defaults filled in.
type settings struct {
	Agent
	kind     transport.Kind
	debug    daemon.Debug
	conf     *pcpconf.Config
	faults   *ratelog.Log
	help     *helpfile.File   // nil without Agent.HelpFile
	pmdaroot *pmdaroot.Client // connected only on demand

	asRoot      context.Context // if not nil, Agent.PrivilegedSetup runs until it ends
	ownsProcess bool            // there is no host program to disturb
	override    override.Settings
}

func (a *Agent) settings() (*settings, error) {
	kind, knownIO := ioKinds[a.IO]
	switch {
	case a.Name == "":
		return nil, errors.New("pmda: Agent.Name is empty")
	case a.Domain < 1 || a.Domain > pcp.MaxDomain:
		return nil, fmt.Errorf("pmda: agent %s has domain %d, outside 1 to %d", a.Name, a.Domain, pcp.MaxDomain)
	case !knownIO:
		return nil, fmt.Errorf("pmda: agent %s has the unknown %v", a.Name, a.IO)
	case a.Timeout < 0:
		return nil, fmt.Errorf("pmda: agent %s has the negative timeout %v", a.Name, a.Timeout)
	}
	s := &settings{Agent: a.snapshot(), kind: kind, debug: daemon.ParseDebug(a.Debug), conf: a.pcpConf()}
	s.Logger = a.logger()
	s.Timeout = cmp.Or(a.Timeout, defaultTimeout)
	s.StateDir = cmp.Or(a.StateDir, filepath.Join(s.conf.Get("PCP_VAR_DIR"), "config", "pmda"))
	s.faults = ratelog.New(s.Logger)
	s.pmdaroot = pmdaroot.New(filepath.Join(s.conf.Get("PCP_VAR_DIR"), "pmcd", "root.socket"))
	return s, nil
}

func (a *Agent) logger() *slog.Logger {
	return cmp.Or(a.Logger, slog.Default()).With("agent", a.Name)
}

func (a *Agent) pcpConf() *pcpconf.Config {
	conf, err := pcpconf.Load()
	if err != nil {
		a.logger().Warn("using default PCP settings", "error", err)
	}
	return conf
}

// Config returns one of PCP's settings, such as "PCP_PMDAS_DIR": the environment
// variable of that name, or else its value in pcp.conf, or else what a usual
// installation has, or else "". It reads the file each time.
func Config(name string) string {
	conf, _ := pcpconf.Load() // An agent has logged any fault in the file.
	return conf.Get(name)
}
