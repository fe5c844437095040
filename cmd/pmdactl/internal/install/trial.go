package install

import (
	"context"
	"debug/buildinfo"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch/sandbox"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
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
// find, and returns its metrics and the subtrees in which it finds names at run time.
// It returns nothing for a service, which only pmcd may dial.
func (p *planner) trialSchema(ctx context.Context, a agentdir.Agent) (schema *check.Schema, dynamic pmns.Set, err error) {
	if a.Program == "" {
		return nil, nil, nil
	}
	idsOf := a.Domain
	if p.MoveIDs {
		idsOf = p.From.Domain
	}
	err = launch.With(ctx, a.Program, launch.Options{
		Args: a.Args, Domain: a.Domain, DomainArgs: a.DomainArgs(), Names: a.Leaves(), NotReady: a.NotReady, Wait: p.Timeout,
		Config: launch.Config{Manifest: a.Manifest, Name: a.Name},
		IDsOf:  idsOf, Occupied: p.Occupied(a.Name, a.Program),
	}, func(_ *launch.Agent, c *pmcd.Client) error {
		if self, _ := c.About(ctx, a.Domain); self != nil { // A foreign agent does not tell.
			dynamic = pmns.NewSet(self.Dynamic...)
		}
		metrics, err := c.Metrics(ctx, "")
		schema = schemaOf(metrics, a.Domain)
		return err
	})
	return schema, dynamic, err
}

// schemaName is the file, beside the record, that has the metrics of a packaged agent's trial run.
const schemaName = ".pmdactl-schema.json"

// installedSchema returns the metrics of the installed agent's trial run, or nil. A broken agent must not stop its upgrade.
func (p *planner) installedSchema(ctx context.Context, a agentdir.Agent) (schema *check.Schema) {
	if a.InPlace {
		schema, _ = check.LoadSchema(filepath.Join(p.dir, schemaName))
	} else {
		schema, _, _ = p.trialSchema(ctx, a)
	}
	return schema
}

// withDeclared returns the running metrics, but for those that the installed version declares, as saved has them.
// A package's program is replaced before its install begins, so pmcd may be running the new one already.
func withDeclared(running, saved *check.Schema, dynamic pmns.Set) *check.Schema {
	if running == nil || saved == nil || running.Domain != saved.Domain {
		return running
	}
	declared := *saved
	declared.Metrics = slices.DeleteFunc(slices.Clone(saved.Metrics), func(m check.SchemaMetric) bool { return dynamic.Covers(m.Name) })
	declared.Metrics = append(declared.Metrics, lacking(&declared, running)...)
	return &declared
}
