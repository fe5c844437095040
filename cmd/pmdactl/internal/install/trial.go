package install

import (
	"context"
	"debug/buildinfo"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/internal/check"
)

// AgentStarter returns the user as whom the site's pmcd would now start an
// agent, if that is not root and this process is. Through pmdaroot, and while pmcd
// itself starts, agents start as root. Otherwise they start as pmcd's user.
func (s *Site) AgentStarter() *syscall.Credential {
	if os.Geteuid() != 0 || !exists(s.confPath) {
		return nil
	}
	p := s.findPMCD()
	uid, gid := p.status("Uid"), p.status("Gid")
	if len(uid) == 0 || len(gid) == 0 || uid[0] == 0 || usesPmdaroot(p) {
		return nil
	}
	return &syscall.Credential{Uid: uid[0], Gid: gid[0], Groups: p.status("Groups")}
}

// usesPmdaroot reports whether pmcd has pmdaroot start its agents. A line in
// pmcd.conf is not enough, as pmcd must have connected while it was root, to start an agent.
func usesPmdaroot(pmcd process) bool {
	return slices.ContainsFunc(processes(), func(agent process) bool {
		starter := agent.parent()
		return starter.parent() == pmcd && starter.isNamed("pmdaroot")
	})
}

// findPMCD returns the process that listens where the site's pmcd should, or 0.
func (s *Site) findPMCD() process {
	for _, e := range s.endpoints() {
		if p := listener(e); p.isPMCD() {
			return p
		}
	}
	return 0
}

// Occupied returns the addresses that a trial run of program must leave alone:
// those of the running agent of that name, and of any built from the same Go package.
func (s *Site) Occupied(name, program string) launch.Addresses {
	var occupied launch.Addresses
	conf, err := s.readConf()
	if err != nil {
		return occupied
	}
	pmcd, source := s.findPMCD(), goPackage(program)
	for _, e := range conf.Entries() {
		r, _ := s.readRecord(e.Name) // A damaged record counts as none.
		agent := &configured{Entry: e, Process: r.command(s.agentDir(e.Name), e)}
		if e.Name != name && (source == "" || !r.owns(s.agentDir(e.Name), e) || len(e.Command) == 0 || goPackage(agent.Process[0]) != source) {
			continue
		}
		for _, p := range processesOf(agent, pmcd) {
			for _, a := range p.boundAddresses() {
				switch {
				case e.Kind.IsSocket() && a.addr == e.Addr: // A trial run uses a pipe.
				case a.network != "unix" || strings.HasPrefix(a.addr, "@"):
					occupied.Network = true
				case filepath.IsAbs(a.addr): // A relative path leads into the trial's own folder.
					occupied.Paths = append(occupied.Paths, a.addr)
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
	agent, err := launch.Open(ctx, a.Program, launch.Options{
		Args: a.Args, Domain: a.Domain, Names: a.Leaves(), NotReady: a.NotReady, Wait: o.Timeout,
		Config: launch.Config{Manifest: a.Manifest, Name: a.Name},
		IDsOf:  idsOf, StartAs: s.AgentStarter(), Occupied: s.Occupied(a.Name, a.Program),
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(agent.Diagnose(err), agent.Close()) }()
	c, err := agent.Client(ctx, nil)
	if err != nil {
		return nil, err
	}
	metrics, err := c.Metrics(ctx, "")
	return schemaOf(metrics, a.Domain), err
}
