package services

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/pcp"
)

// A candidate is a metric of a description, checked. Its instance domain has
// the labels of the whole service.
type candidate struct {
	pdu.MetricDescription
	shape shape.Shape
	inDom *pdu.InDomDescription // never nil

	histogram *histogramMetrics // as in a binding
	part      histogram.Part
}

func (o candidate) isCalled(name string) bool {
	return name == o.Name || slices.Contains(o.Aliases, name)
}

// The labels that the hub adds. A service may have its own value for the first.
const (
	serviceLabel = "service"
	replicaLabel = "replica"
)

// newDeclaration checks a description. It takes no lock, as that may take a while.
func newDeclaration(p *Process, description *pdu.Description) *declaration {
	d := &declaration{
		process: p, service: p.service, mappings: map[mappingKey]*mapping{}, inDoms: map[pcp.InDomID]*inDom{},
		view: &view{
			bindings: map[*metric]*binding{}, byOwnID: map[pcp.PMID]*binding{}, numbered: map[pcp.InDomID]bool{},
		},
	}
	// Replicas share their metrics, so what a replica says of itself goes on its instances.
	d.view.labels = d.checkLabels("the service", description.Labels)
	common := p.service.label()
	if p.who.Replica == "" {
		common = pmcd.MergeLabels(common, d.view.labels)
	}

	most := 2 * p.table.opts.Limits.Service[quota.Names]
	inDoms, none := map[pcp.InDomID]*pdu.InDomDescription{}, &pdu.InDomDescription{Labels: common}
	for _, in := range description.InDoms[:min(len(description.InDoms), most)] {
		in.Help, in.Labels = cleanHelp(in.Help), pmcd.MergeLabels(common, d.checkLabels(fmt.Sprint("instance domain ", in.ID), in.Labels))
		inDoms[in.ID], d.view.numbered[in.ID] = &in, in.Numbered
		d.view.bytes += len(in.Help) + len(in.Labels.String())
	}
	delete(inDoms, pcp.NullInDom)

	// Some room beyond the limit lets known metrics keep their places when new ones come first.
	metrics := description.Metrics[:min(len(description.Metrics), most)]
	ids := make(map[pcp.PMID]bool, len(metrics))
	d.nameCounts = make(map[string]int, len(metrics))
	for _, m := range metrics {
		if err := checkMetric(m, ids[m.Desc.PMID], d.nameCounts[m.Name]); err != nil {
			d.notify("the metric %.200q is left out, as %v", m.Name, err)
			continue
		}
		ids[m.Desc.PMID] = true
		d.nameCounts[m.Name]++
		m.Aliases = slices.DeleteFunc(slices.Clone(m.Aliases), func(alias string) bool {
			seen := d.nameCounts[alias] > 0
			d.nameCounts[alias] = max(d.nameCounts[alias], 1)
			return seen
		})
		o := candidate{MetricDescription: m, shape: shape.Of(m.Desc), inDom: cmp.Or(inDoms[m.Desc.InDom], none)}
		o.shape.Instances = o.shape.Instances || p.who.Replica != ""
		o.Help, o.Labels = cleanHelp(m.Help), d.checkLabels(m.Name, m.Labels)
		if d.view.bytes += bindingBytes + len(o.Help); len(o.Labels) > 0 {
			d.view.bytes += len(o.Labels.String()) + len(o.inDom.Labels.String())
		}
		if p.isPushed() {
			o.Counting = pdu.Mirrored // Its source has added up the runs.
		}
		d.candidates = append(d.candidates, o)
	}
	if !p.isPushed() {
		markHistograms(d.candidates)
	}
	return d
}

// checkMetric lets a name stand twice, since a receiver may have shortened two to one.
func checkMetric(m pdu.MetricDescription, idSeen bool, nameSeen int) error {
	badName := func(name string) bool {
		return len(name) > maxMetricName || strings.Count(name, ".") >= maxNameDepth || !ident.ValidDynamicPath(name)
	}
	switch desc := m.Desc; {
	case badName(m.Name) || slices.ContainsFunc(m.Aliases, badName):
		return fmt.Errorf("one of its names is illegal, or has over %d bytes or %d components", maxMetricName, maxNameDepth)
	case len(m.Aliases) > maxAliases:
		return fmt.Errorf("it has over %d aliases", maxAliases)
	case idSeen || nameSeen > 1:
		return errors.New("another has its name or id")
	case desc.Type < pcp.TypeInt32 || desc.Type > pcp.TypeHighResEvent:
		return fmt.Errorf("its type is %v", desc.Type)
	case desc.Sem != pcp.Counter && desc.Sem != pcp.Instant && desc.Sem != pcp.Discrete:
		return fmt.Errorf("its semantics are %v", desc.Sem)
	}
	_, err := pcp.ParseUnits(m.Desc.Units.String())
	return err
}

// cleanHelp returns text that does not hold on to a longer one, and that C can read.
func cleanHelp(text string) string {
	if len(text) > maxHelp {
		text = strings.Clone(strings.ToValidUTF8(text[:maxHelp], ""))
	}
	return strings.ReplaceAll(text, "\x00", "\uFFFD")
}

// checkLabels leaves room for the hub's own labels.
func (d *declaration) checkLabels(subject string, labels pcp.Labels) pcp.Labels {
	if len(labels) == 0 {
		return nil
	}
	const maxCount = 128
	err := labels.Validate()
	if err == nil && (len(labels) > maxCount || len(labels.String()) > maxLabels) {
		err = fmt.Errorf("there are over %d, or over %d bytes of them", maxCount, maxLabels)
	}
	if err != nil {
		d.notify("the labels of %s are left out: %.200v", subject, err)
		return nil
	}
	return labels
}
