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
	conf, err := s.readConf()
	if err != nil {
		return occupied
	}
	pmcd, source := proc.FindPMCD(s.get), goPackage(program)
	for _, e := range conf.Entries() {
		r, _ := s.readRecord(e.Name) // A damaged record counts as none.
		agent := &configured{Entry: e, Process: r.command(s.agentDir(e.Name), e)}
		if e.Name != name && (source == "" || !r.owns(s.agentDir(e.Name), e) || len(e.Command) == 0 || goPackage(agent.Process[0]) != source) {
			continue
		}
		for _, p := range processesOf(agent, pmcd) {
			for _, a := range p.BoundAddresses() {
				switch {
				case e.Kind.IsSocket() && a.Addr == e.Addr: // A trial run uses a pipe.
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

// trialSchema runs a as it would be installed, with a copy of the ids that the
// host has saved for a domain, and returns its metrics.
func (s *Site) trialSchema(ctx context.Context, a agentdir.Agent, idsOf int, o Options) (schema *check.Schema, err error) {
	err = launch.With(ctx, a.Program, launch.Options{
		Args: a.Args, Domain: a.Domain, DomainArgs: a.DomainArgs(), Names: a.Leaves(), NotReady: a.NotReady, Wait: o.Timeout,
		Config: launch.Config{Manifest: a.Manifest, Name: a.Name},
		IDsOf:  idsOf, Occupied: s.Occupied(a.Name, a.Program),
	}, func(_ *launch.Agent, c *pmcd.Client) error {
		metrics, err := c.Metrics(ctx, "")
		schema = schemaOf(metrics, a.Domain)
		return err
	})
	return schema, err
}
