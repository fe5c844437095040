package install

import (
	"context"
	"debug/buildinfo"
	"path/filepath"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch/sandbox"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// Occupied returns the addresses that a trial run of program must leave alone:
// those of the running agent of that name, and of any built from the same Go package.
func (s *Site) Occupied(name, program string) sandbox.Addresses {
	var occupied sandbox.Addresses
	agents, _ := s.Agents() // Without its files, no pmcd is running.
	pmcd, source := proc.FindPMCD(s.get), goPackage(program)
	for _, agent := range agents {
		if agent.Name != name && (source == "" || !agent.Managed || len(agent.Command) == 0 || goPackage(agent.Process[0]) != source) {
			continue
		}
		for _, p := range processesOf(agent, pmcd) {
			for _, a := range p.BoundAddresses() {
				switch {
				case agent.Kind.IsSocket() && a.Addr == agent.Addr: // A trial run uses a pipe.
				case a.Network != "unix" || strings.HasPrefix(a.Addr, "@"):
					occupied.Network = true
				case filepath.IsAbs(a.Addr): // A relative path leads into the trial's own folder.
					occupied.Paths = append(occupied.Paths, a.Addr)
				}
			}
		}
	}
	return occupied
}

// goPackage returns the import path of the package that program was built from, or "".
func goPackage(program string) string {
	info, err := buildinfo.ReadFile(program)
	if err != nil || info.Path == "command-line-arguments" {
		return ""
	}
	return info.Path
}

// trialSchema runs a as it would be installed, with a copy of the ids that it would
// find, and returns its metrics. It returns nil for a service, which only pmcd may dial.
func (p *planner) trialSchema(ctx context.Context, a agentdir.Agent, o Options) (schema *check.Schema, err error) {
	if a.Program == "" {
		return nil, nil
	}
	idsOf := a.Domain
	if p.MoveIDs {
		idsOf = p.From.Domain
	}
	err = launch.With(ctx, a.Program, launch.Options{
		Args: a.Args, Domain: a.Domain, DomainArgs: a.DomainArgs(), Names: a.Leaves(), NotReady: a.NotReady, Wait: o.Timeout,
		Config: launch.Config{Manifest: a.Manifest, Name: a.Name},
		IDsOf:  idsOf, Occupied: p.Occupied(a.Name, a.Program),
	}, func(_ *launch.Agent, c *pmcd.Client) error {
		metrics, err := c.Metrics(ctx, "")
		schema = schemaOf(metrics, a.Domain)
		return err
	})
	return schema, err
}

// schemaName is the file, beside the record, that has the metrics of a packaged agent's trial run.
const schemaName = ".pmdactl-schema.json"

// installedSchema returns the metrics of the installed agent's trial run, or nil. A broken agent must not stop its upgrade.
func (p *planner) installedSchema(ctx context.Context, a agentdir.Agent, o Options) (schema *check.Schema) {
	if a.InPlace {
		schema, _ = check.LoadSchema(filepath.Join(p.dir, schemaName))
	} else {
		schema, _ = p.trialSchema(ctx, a, o)
	}
	return schema
}
