package install

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
)

// checkClashes refuses an agent that would disturb another. With replace, it
// may take the place of one of the same name.
func (p *planner) checkClashes(a agentdir.Agent, replace bool) error {
	if other := p.holder(a.Domain); other != "" {
		return fmt.Errorf("the domain %d belongs to the agent %s\n%s", a.Domain, other, p.domainAdvice(a.Name))
	}
	if edit.Exists(p.rebuildPath()) && !p.old.RebuildFile {
		return fmt.Errorf("the name %s belongs to one of PCP's own agents, whose metrics it restores from %s\nGive your agent another name", a.Name, p.rebuildPath())
	}
	if p.installedByOthers() && !replace {
		return fmt.Errorf("pmcd already has an agent named %s, which pmdactl did not install:\n  %s\nAdd --replace to take its place until you remove yours, or give yours another name", a.Name, p.conf.Line(a.Name))
	}
	if p.From != nil && p.From.Domain != a.Domain && !replace {
		return fmt.Errorf("an agent named %s is installed with the domain %d, not %d, and archives know its metrics by that number\nKeep it with --domain %[2]d, or change it with --replace", a.Name, p.From.Domain, a.Domain)
	}
	for _, e := range p.conf.Entries() {
		if e.Name != a.Name && e.Kind.IsSocket() && e.Kind == a.Kind && e.Addr == a.Addr {
			return fmt.Errorf("the agent %s already listens on %s\nChoose another address", e.Name, e.Channel())
		}
	}
	if p.holder(rootDomain) != "" && a.Program != "" && strings.Contains(p.dir, " ") {
		return fmt.Errorf("pmdaroot cannot start an agent from %q, which has a space\nSet PCP_PMDAS_DIR to another folder", p.dir)
	}
	return p.checkNames(a.Domain, a.Leaves(), replace)
}

const rootDomain = 1 // pmdaroot's

// checkNames refuses names that are another agent's, and a domain that other names still point to.
func (p *planner) checkNames(domain int, leaves []pmns.Leaf, replace bool) error {
	oldDomain, names := p.oldDomain(), pmns.SetOf(leaves)
	for _, l := range p.ns {
		inTheWay := names.Overlaps(l.Name)
		switch {
		case l.Domain == oldDomain:
		case l.Domain == domain && !inTheWay:
			return fmt.Errorf("the namespace gives the domain %d to %s, which would show this agent's values\n%s", domain, l.Name, p.domainAdvice(p.Name))
		case l.Domain == domain || !inTheWay:
		case p.holder(l.Domain) != "":
			return fmt.Errorf("the metric name %s belongs to the agent %s\nRename your metrics, or remove that agent first", l.Name, p.holder(l.Domain))
		case !replace:
			return fmt.Errorf("the namespace has %s in the domain %d, for which pmcd.conf has no agent\nAdd --replace to delete that leftover", l.Name, l.Domain)
		}
	}
	return nil
}

// addWarnings notes what works today and may not later, or may not do what was meant.
func (p *planner) addWarnings(a agentdir.Agent) {
	if owner := p.registered()[a.Domain]; owner != "" && !strings.EqualFold(owner, a.Name) {
		p.warnf("PCP registers the domain %d for %s, whose Install would evict %s. %s", a.Domain, owner, a.Name, p.domainAdvice(a.Name))
	}
	if p.installedByOthers() {
		p.warnf("this line gives way, with any arguments in it, until you remove %s: %s", a.Name, p.conf.Line(a.Name))
	}
	for _, arg := range a.Args {
		if _, value, ok := strings.Cut(arg, "="); ok {
			arg = value
		}
		if abs, err := filepath.Abs(arg); err == nil && !filepath.IsAbs(arg) && strings.ContainsAny(arg, "./") && edit.Exists(arg) {
			p.warnf("the agent will run in pmcd's log folder, not here. If %s is a path, write %s", arg, abs)
		}
	}
	for _, e := range p.conf.Entries() {
		if e.Name != a.Name && launchedOnSocket(e) && launchedOnSocket(p.To.Entry) {
			p.warnf("whenever pmcd starts %s it dials %s again, which a C agent does not survive. A pipe avoids that", a.Name, e.Name)
		}
	}
}

// planMarkers deals with the files that have PCP run its own script for the agent, which would evict ours.
func (p *planner) planMarkers(replace bool) (err error) {
	for _, marker := range filesWithPrefix(p.dir, ".Need") {
		if replace {
			err = errors.Join(err, p.Changes.Set(marker, edit.Content{}))
		} else {
			p.warnf("%s makes PCP run its own script for %s when pmcd next starts. Delete that file", marker, p.Name)
		}
	}
	return err
}

func launchedOnSocket(e pmcdconf.Entry) bool { return e.Kind.IsSocket() && len(e.Command) > 0 }
