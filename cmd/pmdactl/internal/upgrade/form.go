package upgrade

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/pcp"
)

// A form is a metric's descriptor in one version. Type, Semantics and Units
// stay text, so that an agent with a type or unit unknown to us can still be compared.
type form struct {
	PMID      metricID `json:"id"`
	InDom     indomID  `json:"indom"`
	Type      string   `json:"type"`
	Semantics string   `json:"semantics"`
	Units     string   `json:"units"`
	Names     string   `json:"names,omitempty"` // all of them, sorted and between spaces, if there are several
}

// A version holds the form of each name.
type version map[string]form

func newVersion(s *check.Schema) (version, error) {
	v := make(version, len(s.Metrics))
	names := map[metricID][]string{}
	for _, m := range s.Metrics {
		f := form{Type: strings.ToLower(m.Type), Semantics: strings.ToLower(m.Semantics), Units: m.Units}
		if units, err := pcp.ParseUnits(m.Units); err == nil {
			f.Units = units.String()
		}
		indom := strings.ToLower(m.InDom)
		if indom != noInDom.String() && !strings.Contains(indom, ".") {
			indom = fmt.Sprintf("%d.%s", s.Domain, indom)
		}
		if f.PMID.UnmarshalText(fmt.Appendf(nil, "%d.%s", s.Domain, m.ID)) != nil {
			return nil, fmt.Errorf("the id of %s is %q, not CLUSTER.ITEM", m.Name, m.ID)
		}
		if f.InDom.UnmarshalText([]byte(indom)) != nil {
			return nil, fmt.Errorf("the indom of %s is %q, not none, SERIAL or DOMAIN.SERIAL", m.Name, m.InDom)
		}
		v[m.Name], names[f.PMID] = f, append(names[f.PMID], m.Name)
	}
	for name, f := range v {
		if all := names[f.PMID]; len(all) > 1 {
			f.Names = strings.Join(slices.Sorted(slices.Values(all)), " ")
			v[name] = f
		}
	}
	return v, nil
}

// hasName reports whether the metric has several names, and name is one.
func (f form) hasName(name string) bool { return slices.Contains(strings.Fields(f.Names), name) }

// ownsInDom reports whether the instance domain is the agent's own.
func (f form) ownsInDom() bool {
	return f.InDom != noInDom && pcp.InDomID(f.InDom).Domain() == pcp.PMID(f.PMID).Domain()
}

func (f form) differences(later form) []string {
	var found []string
	for _, field := range [][3]string{
		{"id", f.PMID.String(), later.PMID.String()},
		{"type", f.Type, later.Type},
		{"indom", f.InDom.String(), later.InDom.String()},
		{"semantics", f.Semantics, later.Semantics},
		{"units", f.Units, later.Units},
		{"names", cmp.Or(f.Names, "one"), cmp.Or(later.Names, "one")},
	} {
		if field[1] != field[2] {
			found = append(found, fmt.Sprintf("its %s changed from %s to %s", field[0], field[1], field[2]))
		}
	}
	return found
}

// widerTypes lists the types that hold every value of a type exactly.
var widerTypes = map[string][]string{
	"int32":   {"int64", "float64"},
	"uint32":  {"int64", "uint64", "float64"},
	"float32": {"float64"},
}

// rounds reports whether all that the later form loses is the last digits of integers above 2^53.
func (f form) rounds(later form) bool {
	wide := f.Type == "int64" || f.Type == "uint64"
	f.Type = "float64"
	return wide && later.Type == f.Type && later.Units == f.Units && f.loss(later) == ""
}

// loss says what would be lost if values of this form were given the later one, or "" if nothing.
func (f form) loss(later form) string {
	switch {
	case f.Names != later.Names:
		return "archives merge only if each id has the same names in all of them"
	case f.Semantics != later.Semantics:
		return "recorded values would mean something else"
	case f.InDom == noInDom && later.InDom != noInDom:
		return "recorded values have no instances"
	case f.InDom != noInDom && later.InDom == noInDom:
		return "recorded values would lose their instances"
	case f.InDom != later.InDom && (!f.ownsInDom() || !later.ownsInDom()):
		return "one of the instance domains is another agent's"
	case f.Type != later.Type && !slices.Contains(widerTypes[f.Type], later.Type):
		return fmt.Sprintf("%s cannot hold every %s", later.Type, f.Type)
	}
	return rescaleLoss(f.Type, f.Units, later.Units)
}

// A metricID is a PMID that is saved in its dotted form.
type metricID pcp.PMID

// An indomID is an instance domain's id that is saved in its dotted form.
type indomID pcp.InDomID

const (
	noPMID  = metricID(pcp.NullPMID)
	noInDom = indomID(pcp.NullInDom)
)

func (id metricID) String() string { return pcp.PMID(id).String() }
func (id indomID) String() string  { return pcp.InDomID(id).String() }

func (id metricID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }
func (id indomID) MarshalText() ([]byte, error)  { return []byte(id.String()), nil }

func (id *metricID) UnmarshalText(text []byte) error {
	var domain, cluster, item int
	_, _ = fmt.Sscanf(string(text), "%d.%d.%d", &domain, &cluster, &item)
	*id = metricID(pcp.NewPMID(domain, cluster, item))
	return readsBack(id, text)
}

func (id *indomID) UnmarshalText(text []byte) error {
	var domain, serial int
	*id = noInDom
	if _, err := fmt.Sscanf(string(text), "%d.%d", &domain, &serial); err == nil {
		*id = indomID(pcp.NewInDomID(domain, serial))
	}
	return readsBack(id, text)
}

// readsBack refuses a text that has parts missing or out of range, or anything after them.
func readsBack(id fmt.Stringer, text []byte) error {
	if id.String() != string(text) {
		return fmt.Errorf("%q is no id", text)
	}
	return nil
}
