package status

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/internal/host/diagnose"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// Profile returns the stacks or a profile of the named agent. The duration is that of a CPU profile.
func Profile(ctx context.Context, site *install.Site, name string, kind diagnose.Kind, duration time.Duration) ([]byte, error) {
	conn, agent, err := dialForAgent(ctx, site, name)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	diagnostics, err := dialDiagnostics(ctx, conn.Client, agent.Domain)
	switch {
	case errors.Is(err, about.ErrForeign):
		return nil, fmt.Errorf("%s has no profiles: those take Linux, and an agent that is built with this release of the library or a later one", name)
	case pmcd.IsRefusal(err):
		return nil, fmt.Errorf("pmcd cannot ask %s: %w\nSee why with: pmdactl status %[1]s", name, err)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	defer diagnostics.Close()
	return diagnostics.Profile(ctx, kind, duration)
}

// dialDiagnostics has the agent with a domain open its diagnostic socket, and dials that.
func dialDiagnostics(ctx context.Context, c *pmcd.Client, domain int) (*diagnose.Conn, error) {
	address, err := c.DiagnosticSocket(ctx, domain)
	if err != nil {
		return nil, err
	}
	return diagnose.Dial(ctx, address)
}
