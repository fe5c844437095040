package bridge

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/protocol/ident"
)

// maxName leaves room for a prefix within the longest name that a Registry takes.
const maxName = 255

// nameIf returns a metric's spare name if it has moved, and else its usual one.
func (id identity) nameIf(moved bool) string {
	if moved {
		return id.spareName()
	}
	return id.usualName()
}

// usualName returns a metric's name below the prefix, if nothing is in its way.
func (id identity) usualName() string {
	// Cutting or respelling would leave too little to tell such names apart.
	if len(id.name) > maxName || strings.ContainsFunc(id.name, func(r rune) bool { return r > unicode.MaxASCII }) {
		return id.spareName()
	}
	return promname.Metric(id.name)
}

// spareName returns the name of a metric that has had to give way.
func (id identity) spareName() string {
	text := id.name
	if id.variant != "" {
		text += " " + id.variant
	}
	name := promname.Fallback(text)
	if len(name) > maxName {
		hash := name[strings.LastIndexByte(name, '_'):]
		name = name[:maxName-len(hash)] + hash
	}
	return name
}

// clashing returns those of ids that cannot have their usual names, whatever
// their order. A metric gives way to a subtree. Of several that want one name,
// all give way unless exactly one needed no respelling.
func clashing(ids []identity) []identity {
	claims, subtrees := map[string][]identity{}, map[string]bool{}
	for _, id := range ids {
		name := id.usualName()
		claims[name] = append(claims[name], id)
		for parent := range ident.Parents(name) {
			subtrees[parent] = true
		}
	}
	var losers []identity
	for name, rivals := range claims {
		verbatim := 0
		for _, id := range rivals {
			if id.name == name {
				verbatim++
			}
		}
		for _, id := range rivals {
			if wins := len(rivals) == 1 || verbatim == 1 && id.name == name; !wins || subtrees[name] {
				losers = append(losers, id)
			}
		}
	}
	return losers
}

func (id identity) compare(other identity) int {
	return cmp.Or(strings.Compare(id.name, other.name), strings.Compare(id.variant, other.variant))
}

// A Namer names metrics for a caller that has no [NewTree], by the same rules.
// The zero Namer is ready to use. It is not safe for concurrent use.
type Namer struct {
	moved map[identity]bool // to their spare names, where they stay for as long as they exist
}

// Names returns the name of each of metrics, which are all that there are now.
func (n *Namer) Names(metrics []Metric) []string {
	ids, moved := make([]identity, len(metrics)), map[identity]bool{}
	for i := range metrics {
		if ids[i] = metrics[i].identity(); metrics[i].Spare || n.moved[ids[i]] {
			moved[ids[i]] = true
		}
	}
	for _, id := range clashing(ids) {
		moved[id] = true
	}
	n.moved = moved
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = id.nameIf(moved[id])
	}
	return names
}
