package ctl

import (
	"context"
	"errors"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

const trialHelp = `AGENT is a Go package folder, an executable, a Python or Perl script, or an
agent's directory. It runs in a temporary folder with private state. It gets the
files and arguments of any pmda.yaml beside it, and then the arguments that follow
--. It runs as you, or gives up root as it would under pmcd. To attach to an agent
that is listening already, give unix:PATH, inet:PORT or ipv6:PORT.`

const hubHelp = `For a service that calls Agent.Publish, pmdactl acts as the hub. To wait for one
that you start yourself, with PMDA_HUB=PATH in its environment, give hub:PATH.`

// A trial is a run of an agent without pmcd, as its flags describe it.
type trial struct {
	launch.Options
	trace     bool
	forceHub  bool
	container string
}

func (t *trial) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.VarP(domainFlag(&t.Domain), "domain", "d", "run the agent with this domain `number`")
	f.StringVar(&t.PMNS, "pmns", "", "take static names from this namespace `file` (default: the one beside the agent)")
	f.StringVar(&t.Socket, "socket", "", "reach the started agent at this `address` instead of on a pipe")
	f.BoolVar(&t.NotReady, "notready", false, "act as if the agent's line in pmcd.conf said notready")
	f.Var(limitFlag(&t.Timeout, pmcd.AnswerLimit), "timeout", "how long to wait for each answer")
	addWaitFlag(cmd, &t.Wait, "the agent to finish starting")
	f.StringVar(&t.container, "container", "", "ask about the container with this `name`")
	f.BoolVar(&t.trace, "trace", false, "show every PDU on standard error")
}

// addHubFlag lets the trial act as the hub. It follows addFlags.
func (t *trial) addHubFlag(cmd *cobra.Command) {
	t.Hub = launch.HubIfNeeded
	cmd.Flags().BoolVar(&t.forceHub, "hub", false, "wait for the program to publish, and offer it no pipe")
	cmd.MarkFlagsMutuallyExclusive("hub", "socket")
}

// splitAtDash returns pmdactl's own arguments, and those after --, which are the agent's.
func splitAtDash(cmd *cobra.Command, args []string) (own, agents []string) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], args[dash:]
	}
	return args, nil
}

// attributes are those that pmcd gives a client on its unix socket.
func (t *trial) attributes() pmcd.Attributes {
	attrs := pmcd.Attributes{
		pdu.AttrUserID:    strconv.Itoa(os.Geteuid()),
		pdu.AttrGroupID:   strconv.Itoa(os.Getegid()),
		pdu.AttrProcessID: strconv.Itoa(os.Getpid()),
	}
	if t.container != "" {
		attrs[pdu.AttrContainer] = t.container
	}
	return attrs
}

// with calls use with the opened agent, and cleans up after it.
func (t *trial) with(cmd *cobra.Command, agent string, use func(*launch.Agent) error) error {
	_, t.Args = splitAtDash(cmd, cmd.Flags().Args())
	t.Config = launch.Config{Find: true, AsShipped: true}
	if t.forceHub {
		t.Hub = launch.HubAlways
	}
	if t.trace {
		t.Trace = view.Trace(cmd.ErrOrStderr())
	}
	a, err := launch.Open(cmd.Context(), agent, t.Options)
	if err == nil {
		if a.HubSocket() != "" && a.Attached() {
			cmd.PrintErrf("Waiting for a service with PMDA_HUB=%s\n", agentdir.Quote(a.HubSocket()))
		}
		err = use(a)
		err = errors.Join(err, a.Close())
	}
	if err != nil && cmd.Context().Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

// identify starts the agent, and returns a client of it with what it says of itself.
func (t *trial) identify(ctx context.Context, a *launch.Agent) (c *pmcd.Client, id launch.Identity, err error) {
	if c, err = a.Client(ctx, t.attributes()); err == nil {
		id, err = a.Identify(ctx, c)
	}
	return c, id, a.Explain(err)
}
