package install

import (
	"os"
	"slices"
	"syscall"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
)

// AgentStarter returns the user as whom the site's pmcd would now start an
// agent, if that is not root and this process is. With pmdaroot, and while pmcd
// itself starts, agents start as root. Otherwise they start as pmcd's user.
func (s *Site) AgentStarter() *syscall.Credential {
	conf, err := s.readConf()
	if os.Geteuid() != 0 || err != nil {
		return nil
	}
	hasRoot := slices.ContainsFunc(conf.Entries(), func(e pmcdconf.Entry) bool { return e.Domain == rootDomain })
	p := s.findPMCD()
	uid, gid := p.status("Uid"), p.status("Gid")
	if hasRoot && p.getenv("PMCD_ROOT_AGENT") != "0" || len(uid) == 0 || len(gid) == 0 || uid[0] == 0 {
		return nil
	}
	return &syscall.Credential{Uid: uid[0], Gid: gid[0], Groups: p.status("Groups")}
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
