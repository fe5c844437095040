// Package hub is the program pmdahub: its flags, its listeners, and the handler that
// serves the table of services beside the hub's own metrics.
package hub

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/socket"
	"github.com/pmdago/pmda/internal/host/pcpconf"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/internal/refresh"
	"github.com/pmdago/pmda/internal/state/statedir"
)

// Domain is the hub's number in pmcd.conf, unless it is given another.
const Domain = 470

// A Command is the hub with its settings.
type Command struct {
	Agent pmda.Agent

	listen  string
	record  []string
	options services.Options
	access  accessFlags
	otlp    otlp.Config

	loaded      chan struct{} // closed once table is set
	table       *services.Table
	otlpServer  *otlp.Server // nil without --otlp
	stopOTLP    func()
	socketFault atomic.Pointer[string] // why services cannot dial, or ""
}

// NewCommand defines the hub's flags in fs.
func NewCommand(fs *flag.FlagSet) *Command {
	c := &Command{options: services.Options{Root: "hub", Forget: services.DefaultForget}, loaded: make(chan struct{}), stopOTLP: func() {}}
	// pmcd tells an agent that asks for credentials about containers too.
	c.Agent = pmda.Agent{Name: "hub", Domain: Domain, Credentials: true, Timeout: 2 * time.Second, Wrap: c.wrap}
	c.Agent.Cleanup = func() {
		if refresh.Await(context.Background(), c.loaded, time.Time{}) {
			c.stopOTLP()
			c.table.Close()
		}
	}
	// The token and the key may be files that only root can read.
	c.Agent.PrivilegedSetup = func(context.Context) (err error) {
		c.otlpServer, err = c.otlp.Load()
		return err
	}
	c.defineFlags(fs)
	return c
}

func (c *Command) wrap(reg *pmda.Registry) pmda.Handler {
	return &handler{Registry: reg, table: c.awaitTable, root: c.options.Root, recordable: c.recordable}
}

// load reads the saved services. That may take a second, so it comes after pmcd's
// handshake, and after root is given up.
func (c *Command) load(reg *pmda.Registry) {
	o := c.options
	o.Domain, o.Timeout, o.Logger = c.Agent.Domain, c.Agent.Timeout, cmp.Or(c.Agent.Logger, slog.Default())
	varDir := pmda.Config("PCP_VAR_DIR")
	o.StateDir = statedir.Usable(cmp.Or(c.Agent.StateDir, filepath.Join(varDir, "config", "pmda")), o.Domain, o.Logger)
	o.NamesChanged, o.LabelsChanged, o.Access = reg.NamesChanged, reg.LabelsChanged, c.access.resolve(o.Logger)
	o.Recorded = (&recording{varDir: varDir, root: o.Root, flagged: c.record}).services
	c.options.Logger, c.options.StateDir, c.table = o.Logger, o.StateDir, services.New(o)
	if c.otlpServer != nil {
		c.stopOTLP = c.otlpServer.Start(c.table, o)
	}
	close(c.loaded)
	reg.NamesChanged() // Clients that list services do so again, and so hear of new names.
}

// awaitTable holds up pmcd's first requests, since pmlogger exits if they go unanswered.
func (c *Command) awaitTable() *services.Table {
	<-c.loaded
	return c.table
}

// Setup registers the hub's own metrics, and starts to listen.
func (c *Command) Setup(ctx context.Context, reg *pmda.Registry) error {
	c.load(reg)
	context.AfterFunc(ctx, c.stopOTLP) // pmcd leaves an agent little time to save.
	if c.Agent.IO != 0 && c.Agent.IO != pmda.Pipe {
		// The table passes values on from its own memory, which allows one pmcd at a time.
		return errors.New("the hub must be installed on a pipe; its own socket is named by --listen")
	}
	if c.listen == "" {
		conf, _ := pcpconf.Load() // The agent has logged any fault in the file.
		c.listen = publish.Socket(conf)
	}
	// The first attempt is made here, so that the socket is there once the hub has values.
	l := c.tryListening()
	go c.serveSocket(ctx, l)
	return reg.Register(c.controlMetrics()...)
}

// tryListening returns nil if it fails. The hub then serves on, because a pmlogger
// needs its descriptors, and an earlier hub may yet let go of the socket.
func (c *Command) tryListening() net.Listener {
	l, err := socket.Listen(c.listen, c.options.Logger)
	fault := ""
	if err != nil {
		fault = err.Error()
	}
	switch before := c.socketFault.Swap(&fault); {
	case err == nil:
		c.options.Logger.Info("listening for services", "socket", c.listen)
	case before == nil || *before != fault:
		c.options.Logger.Error("services cannot publish until this is put right", "error", err)
	}
	return l
}

func (c *Command) serveSocket(ctx context.Context, l net.Listener) {
	for ; l == nil; l = c.tryListening() {
		if refresh.Await(ctx, ctx.Done(), time.Now().Add(250*time.Millisecond)) {
			return
		}
	}
	if err := socket.Serve(ctx, l, c.table, c.options.Logger); ctx.Err() == nil {
		c.options.Logger.Error("services cannot publish", "error", err)
	}
}
