package upgrade

import (
	"maps"
	"slices"
)

// A history holds every form in which archives may hold an agent's metrics.
type history struct {
	domain  int // of the latest version
	metrics map[string]*metric
	// indomSets holds the instance domains of each version, which one archive may hold together.
	indomSets [][]indomID
}

// A metric is the history of one name.
type metric struct {
	Name    string `json:"name"`
	Removed bool   `json:"removed,omitempty"`
	Forms   []form `json:"forms"` // distinct, with the latest last
}

func (m *metric) latest() form { return m.Forms[len(m.Forms)-1] }

func (m *metric) add(f form) {
	m.Forms = append(slices.DeleteFunc(m.Forms, func(known form) bool { return known == f }), f)
}

// unscalable returns a form that a rule for the latest units would damage. Such
// a rule cannot be limited to archives of one type or version.
func (m *metric) unscalable() (form, bool) {
	latest := m.latest()
	for _, f := range m.Forms {
		if f.Units != latest.Units && f.loss(latest) != "" {
			return f, true
		}
	}
	return form{}, false
}

func (h *history) latest() version {
	v := make(version, len(h.metrics))
	for name, m := range h.metrics {
		v[name] = m.latest()
	}
	return v
}

// advance makes v the latest version.
func (h *history) advance(v version) {
	for name, m := range h.metrics {
		_, kept := v[name]
		m.Removed = !kept
	}
	indoms := map[indomID]bool{}
	for name, f := range v {
		if h.metrics[name] == nil {
			h.metrics[name] = &metric{Name: name}
		}
		if h.metrics[name].add(f); f.ownsInDom() {
			indoms[f.InDom] = true
		}
	}
	h.addInDomSet(slices.Sorted(maps.Keys(indoms)))
}

// addInDomSet keeps only the sets that are not part of another.
func (h *history) addInDomSet(set []indomID) {
	within := func(part, whole []indomID) bool {
		return !slices.ContainsFunc(part, func(id indomID) bool {
			_, found := slices.BinarySearch(whole, id)
			return !found
		})
	}
	if len(set) > 0 && !slices.ContainsFunc(h.indomSets, func(known []indomID) bool { return within(set, known) }) {
		h.indomSets = append(slices.DeleteFunc(h.indomSets, func(known []indomID) bool { return within(known, set) }), set)
	}
}

// include adds what another history knows, as older than all that h knows.
func (h *history) include(other *history) {
	for name, theirs := range other.metrics {
		if ours := h.metrics[name]; ours != nil {
			for _, f := range ours.Forms {
				theirs.add(f)
			}
			ours.Forms = theirs.Forms
		} else {
			h.metrics[name] = theirs
		}
	}
	for _, set := range other.indomSets {
		h.addInDomSet(set)
	}
}
