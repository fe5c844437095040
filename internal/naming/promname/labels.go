package promname

import (
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/pcp"
)

// A Label is one label of a series, as Prometheus spells it.
type Label struct{ Name, Value string }

const maxLabelName = 254

// AppendLabels appends PCP's form of a series' labels. A name that PCP does not
// allow is respelled, and then yields to any label that has that spelling.
func AppendLabels(out pcp.Labels, naming, optional []Label) pcp.Labels {
	var room [16]Label
	all := append(append(room[:0], naming...), optional...)
	taken := func(name string) bool {
		return slices.ContainsFunc(all, func(l Label) bool { return l.Name == name })
	}
	for i, l := range all {
		if !ident.Valid(l.Name) || len(l.Name) > maxLabelName {
			name := letterFirst(strings.Map(allowed, l.Name))
			if taken(name) || len(name) > maxLabelName {
				name = Fallback(l.Name)
				name = letterFirst(name[max(0, len(name)-maxLabelName+1):])
			}
			all[i].Name = name
		}
		label := pcp.NewLabel(all[i].Name, l.Value)
		if i >= len(naming) {
			label = label.Optional()
		}
		out = append(out, label)
	}
	return out
}
