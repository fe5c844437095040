package install

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

func (s *Site) idsDir() string { return filepath.Join(s.get("PCP_VAR_DIR"), "config", "pmda") }

// idFiles returns the files in which an agent of that domain has saved its ids.
func (s *Site) idFiles(domain int) []string {
	return filesWithPrefix(s.idsDir(), strconv.Itoa(domain)+".")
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

// renameIDs gives the new domain to each name that begins with the old, also within the
// folders of a hub's services. It only renames, and stays in a folder that PCP's user can write.
func (r *run) renameIDs(from, to *Agent) error {
	if !r.MoveIDs {
		return nil
	}
	root, err := os.OpenRoot(r.idsDir())
	if err != nil {
		return ignoreAbsence(err)
	}
	defer root.Close()
	old, next := strconv.Itoa(from.Domain)+".", strconv.Itoa(to.Domain)+"."
	var paths []string
	// A rollback may find some files with the new name in a folder that still has the old, so both folders are entered.
	err = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != "." && entry.IsDir() && !strings.HasPrefix(path, old) && !strings.HasPrefix(path, next) {
			return fs.SkipDir
		}
		if strings.HasPrefix(filepath.Base(path), old) {
			paths = append(paths, path)
		}
		return err
	})
	for _, path := range slices.Backward(paths) {
		dir, name := filepath.Split(path)
		err = errors.Join(err, root.Rename(path, dir+next+name[len(old):]))
	}
	return err
}

// secondName matches the name that a metric gets when its saved descriptor does not fit its values.
var secondName = regexp.MustCompile(`^(.+)_shape_[0-9a-f]{8}$`)

func (s *Site) openCatalog(domain int) *catalog.Catalog {
	return catalog.Open(statedir.New(s.idsDir(), slog.New(slog.DiscardHandler)), domain)
}

// planShapes finds the metrics that the arriving agent would serve only under second names. If changes are
// allowed, it plans to save the descriptors that they have in a fresh run, and gives them their own names in next.
func (p *planner) planShapes(next *check.Schema, fresh *recording.Inventory, allowed bool) {
	if p.From == nil || fresh == nil || !slices.ContainsFunc(next.Metrics, func(m check.SchemaMetric) bool { return secondName.MatchString(m.Name) }) {
		return
	}
	saved, served := p.openCatalog(p.From.Domain), byName(next)
	for _, m := range saved.Awaited() {
		saved.Retire(m.Name) // This is never saved. It lets all be found by name.
	}
	var moved []string
	for i, m := range next.Metrics {
		name := secondName.ReplaceAllString(m.Name, "$1")
		was, known := saved.RetiredNamed(name)
		desc, found := fresh.Descs[name]
		if !known || !found || served[name].Name != "" || (desc.InDom == pcp.NullInDom) != (was.Desc.InDom == pcp.NullInDom) {
			continue
		}
		if moved = append(moved, name+" to "+m.Name); allowed {
			is := was
			is.Desc.Type, is.Desc.Sem, is.Desc.Units = desc.Type, desc.Sem, desc.Units
			p.OldShapes, p.newShapes = append(p.OldShapes, was), append(p.newShapes, is)
			next.Metrics[i] = check.NewSchema([]pmcd.Metric{{Name: name, Desc: is.Desc}}).Metrics[0]
		}
	}
	if len(moved) > 0 && !allowed {
		p.warnf("as their descriptors have changed, values move from %s. The first names then have none. "+
			"To keep those, install with --allow-changes, now or later", strings.Join(moved, ", from "))
	}
}

// saveShapes changes saved descriptors while the agent is stopped.
func (r *run) saveShapes(metrics []catalog.Metric) error {
	if len(metrics) == 0 {
		return nil
	}
	saved := r.openCatalog(r.From.Domain)
	for _, m := range metrics {
		if _, err := saved.Add(m); err != nil {
			return err
		}
	}
	return saved.Save(true)
}
