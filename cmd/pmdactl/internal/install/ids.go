package install

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// idFiles returns the files in which an agent of that domain has saved its ids.
func (s *Site) idFiles(domain int) []string {
	return filesWithPrefix(filepath.Join(s.get("PCP_VAR_DIR"), "config", "pmda"), strconv.Itoa(domain)+".")
}

// planIDs has the saved ids follow an agent to another domain, so that each
// instance keeps its id in rewritten archives. No file is overwritten for that.
func (p *planner) planIDs() {
	if p.From == nil || p.installedByOthers() || len(p.From.Command) == 0 || p.From.Domain == p.To.Domain {
		return
	}
	if taken := p.idFiles(p.To.Domain); len(taken) > 0 {
		p.warnf("the agent will use the ids that an earlier one saved, as in %s, so its instances may be renumbered", taken[0])
		return
	}
	p.MoveIDs = true
}

func (r *run) moveIDs(context.Context) error { return r.renameIDs(r.From, r.To) }

// renameIDs only renames, which is safe in a folder that PCP's user can write.
func (r *run) renameIDs(from, to *configured) error {
	if !r.MoveIDs {
		return nil
	}
	for _, path := range r.idFiles(from.Domain) {
		_, rest, _ := strings.Cut(filepath.Base(path), ".")
		if err := os.Rename(path, filepath.Join(filepath.Dir(path), strconv.Itoa(to.Domain)+"."+rest)); err != nil {
			return err
		}
	}
	return nil
}
