package upgrade

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
)

// maxPrinted bounds the changes of each kind that Print lists. Another domain changes every metric.
const maxPrinted = 20

// Problem says in one sentence what changed and, if that is refused, why.
func (c Change) Problem() string {
	if c.Why == "" {
		return c.What
	}
	return c.What + ", and " + c.Why
}

func (c *Comparison) ofKind(kinds ...Kind) []Change {
	return slices.DeleteFunc(slices.Clone(c.Changes), func(ch Change) bool { return !slices.Contains(kinds, ch.Kind) })
}

// Names returns the metrics whose change is of one of the kinds.
func (c *Comparison) Names(kinds ...Kind) []string {
	var names []string
	for _, change := range c.ofKind(kinds...) {
		names = append(names, change.Name)
	}
	return names
}

// Print lists the changes by kind. It shortens long lists, since [Comparison.Err] has every refusal.
func (c *Comparison) Print(w io.Writer) {
	if len(c.Changes) == 0 && c.old != nil {
		fmt.Fprintln(w, "The metrics are unchanged.")
	}
	for _, kind := range []Kind{Added, Removed, Lossless, Refused} {
		changes := c.ofKind(kind)
		for _, change := range changes[:min(len(changes), maxPrinted)] {
			if kind == Added || kind == Removed {
				fmt.Fprintf(w, "%-7s %s\n", kind, view.Escape(change.Name))
			} else {
				fmt.Fprintf(w, "%-7s %s: %s\n", Lossless, view.Escape(change.Name), view.Escape(change.What))
			}
		}
		if more := len(changes) - maxPrinted; more > 0 {
			fmt.Fprintf(w, "%-7s %d more\n", kind, more)
		}
	}
	if slices.ContainsFunc(c.Names(Lossless), func(name string) bool { return c.old != nil && c.old[name].InDom != c.new[name].InDom }) {
		fmt.Fprintln(w, "Note: pmlogrewrite cannot renumber an instance domain in an archive that has none of its instances. Such an archive stays readable, but does not merge with later ones.")
	}
}

// Err returns an error that names each refused change, or nil if there is none
// or all are returns. To go back to the version before must always be possible.
func (c *Comparison) Err() error {
	refused := c.ofKind(Refused)
	if !slices.ContainsFunc(refused, func(ch Change) bool { return !ch.Returns }) {
		return nil
	}
	lines := []string{"the archives of the old and the new version could not be merged:"}
	for _, change := range refused {
		lines = append(lines, "  "+view.Escape(change.Name)+": "+change.Problem())
	}
	if !slices.ContainsFunc(refused, func(ch Change) bool { return !ch.Rounds }) {
		lines[0] = "the archives of the old version can be converted and merged, but only by rounding any value above 2^53 to 15 digits:"
	}
	return errors.New(strings.Join(append(lines, "Give each of these metrics a new name and id, or undo its change"), "\n"))
}

// Cost says what is lost by going ahead with the refused changes, or "" if nothing is.
func (c *Comparison) Cost() string {
	var rounded, unmerged, costs []string
	for _, change := range c.ofKind(Refused) {
		if change.Rounds {
			rounded = append(rounded, view.Escape(change.Name))
		} else {
			unmerged = append(unmerged, view.Escape(change.Name))
		}
	}
	if len(rounded) > 0 {
		costs = append(costs, "Earlier archives will be converted, which rounds any value of "+strings.Join(rounded, ", ")+" above 2^53.")
	}
	if len(unmerged) > 0 {
		costs = append(costs, "Archives that hold "+strings.Join(unmerged, ", ")+" from before this change cannot be merged or replayed with later ones. "+
			"They stay readable one by one, but pmlogger_daily will fail to merge today's, and a pmlogger on another host that records these metrics will exit.")
	}
	return strings.Join(costs, " ")
}
