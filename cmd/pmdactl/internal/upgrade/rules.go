package upgrade

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/pcp"
)

// rules are the rewrites that are safe for every archive that a history allows.
type rules struct {
	// selectors holds the names by which rules may select metrics.
	selectors map[string]bool
	// indoms maps the former numbers of instance domains to their latest.
	indoms map[indomID]indomID
	// idHolder maps a metric to another that archives hold under its latest id.
	// The first cannot be moved there.
	idHolder map[string]string
}

func newRules(h *history) *rules {
	r := &rules{selectors: selectors(h), indoms: indomMoves(h)}
	r.idHolder = r.findIDHolders(h)
	return r
}

// selectors picks one of the names that have ever shared an id, because
// pmlogrewrite fails on a second rule for one id. Present names come first.
func selectors(h *history) map[string]bool {
	r := rules{selectors: map[string]bool{}}
	for _, removed := range []bool{false, true} {
		for _, name := range slices.Sorted(maps.Keys(h.metrics)) {
			m := h.metrics[name]
			if m.Removed == removed && nameFitsRule(name) && !slices.ContainsFunc(m.Forms, func(f form) bool { return r.covers(name, f) }) {
				r.selectors[name] = true
			}
		}
	}
	return r.selectors
}

// covers reports whether a rule can select the metric where an archive holds it in that form.
func (r *rules) covers(name string, f form) bool {
	return r.selectors[name] || slices.ContainsFunc(strings.Fields(f.Names), func(other string) bool { return r.selectors[other] })
}

// nameFitsRule reports whether pmlogrewrite reads name as a metric's name.
func nameFitsRule(name string) bool {
	keyword := slices.Contains([]string{"global", "indom", "label", "metric", "text"}, strings.ToLower(name))
	return !keyword && !slices.ContainsFunc(strings.Split(name, "."), func(part string) bool { return !ident.Valid(part) })
}

// findIDHolders finds the metrics whose latest id is taken. Rules select metrics by
// name, so ids may be swapped or handed on as long as every holder is moved.
func (r *rules) findIDHolders(h *history) map[string]string {
	names := slices.Sorted(maps.Keys(h.metrics))
	holders := map[string]string{}
	for known := -1; known < len(holders); {
		known = len(holders)
		kept := map[metricID][]string{} // who has each id once the rules have run
		for _, name := range names {
			m := h.metrics[name]
			for _, f := range m.Forms {
				if !r.covers(name, f) || r.selectors[name] && (holders[name] != "" || f == m.latest()) {
					kept[f.PMID] = append(kept[f.PMID], name)
				}
			}
		}
		for _, name := range names {
			latest := h.metrics[name].latest()
			for _, other := range kept[latest.PMID] {
				if other != name && !latest.hasName(other) && holders[name] == "" {
					holders[name] = other
				}
			}
		}
	}
	return holders
}

// indomMoves finds the instance domains that can be renumbered. Rules select
// them by number, in new archives as well as old, so a number that is moved
// must have one successor and no present use.
func indomMoves(h *history) map[indomID]indomID {
	moves := map[indomID]indomID{}
	// Removed metrics count only for numbers that no present metric has had.
	for _, removed := range []bool{true, false} {
		successors := map[indomID]indomID{}
		for _, m := range h.metrics {
			latest := m.latest()
			for _, f := range m.Forms {
				if m.Removed != removed || !f.ownsInDom() || !latest.ownsInDom() || removed && f.InDom == latest.InDom {
					continue
				}
				if known, ok := successors[f.InDom]; ok && known != latest.InDom {
					successors[f.InDom] = f.InDom
				} else {
					successors[f.InDom] = latest.InDom
				}
			}
		}
		maps.Copy(moves, successors)
	}
	maps.DeleteFunc(moves, func(from, to indomID) bool { return from == to })
	for bad := unsafeMoves(moves, h.indomSets); len(bad) > 0; bad = unsafeMoves(moves, h.indomSets) {
		for _, from := range bad {
			delete(moves, from)
		}
	}
	return moves
}

// unsafeMoves returns the moves that would mix two instance domains in one
// archive, or that a second run of the rules would carry further.
func unsafeMoves(moves map[indomID]indomID, sets [][]indomID) (bad []indomID) {
	for from, to := range moves {
		if _, movesOn := moves[to]; movesOn {
			bad = append(bad, from)
		}
	}
	for _, set := range sets {
		arrivals := map[indomID]int{}
		for _, id := range set {
			if to, moved := moves[id]; moved {
				id = to
			}
			arrivals[id]++
		}
		for _, id := range set {
			if to, moved := moves[id]; moved && arrivals[to] > 1 {
				bad = append(bad, id)
			}
		}
	}
	return bad
}

var typeWords = map[string]string{
	"int32": "32", "uint32": "U32", "int64": "64", "uint64": "U64", "float32": "FLOAT", "float64": "DOUBLE",
}

// clauses returns what the rule for m says, if it needs one.
func (r *rules) clauses(m *metric) []string {
	if !r.selectors[m.Name] {
		return nil
	}
	latest := m.latest()
	_, unscalable := m.unscalable()
	var clauses []string
	for _, f := range m.Forms {
		// Even a metric that cannot be merged must leave its old id, which another may take.
		if f.PMID != latest.PMID && r.idHolder[m.Name] == "" {
			clauses = append(clauses, "pmid -> "+latest.PMID.String())
		}
		if f.loss(latest) != "" && !f.rounds(latest) {
			continue
		}
		if f.Type != latest.Type {
			clauses = append(clauses, fmt.Sprintf("type if %s -> %s", typeWords[f.Type], typeWords[latest.Type]))
		}
		if units, err := pcp.ParseUnits(latest.Units); f.Units != latest.Units && !unscalable && err == nil {
			clauses = append(clauses, "units -> "+spellUnits(units)+" rescale")
		}
	}
	slices.Sort(clauses)
	return slices.Compact(clauses)
}

// lines returns the rules in pmlogrewrite's language.
func (r *rules) lines(h *history) []string {
	var lines []string
	for _, from := range slices.Sorted(maps.Keys(r.indoms)) {
		lines = append(lines, fmt.Sprintf("indom %v { indom -> %v }", from, r.indoms[from]))
	}
	for _, name := range slices.Sorted(maps.Keys(h.metrics)) {
		if clauses := r.clauses(h.metrics[name]); len(clauses) > 0 {
			lines = append(lines, fmt.Sprintf("metric %s { %s }", name, strings.Join(clauses, "  ")))
		}
	}
	return lines
}
