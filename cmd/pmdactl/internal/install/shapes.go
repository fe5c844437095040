package install

import (
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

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
