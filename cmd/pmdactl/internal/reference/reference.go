// Package reference writes the reference of an agent's metrics and flags, as
// Markdown and as a manual page. Whatever the agent says is shown as plain text.
package reference

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/inventory"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// A Reference is what the documents say. It holds no values, no instances and
// no values of labels, so that every host gives the same one.
type Reference struct {
	Name    string    // the agent's
	Summary string    // one line; there is a default
	Version string    // optional
	Date    time.Time // of the manual page; optional

	inventory *inventory.Inventory
	flags     []about.Flag
}

// Describe asks a running agent through a client of it, and may then stop it. A foreign agent tells no flags.
func Describe(ctx context.Context, a *launch.Agent, c *pmcd.Client, id launch.Identity) (*Reference, error) {
	inv, err := inventory.Read(ctx, c, id.Domain, id.Metrics)
	if err != nil {
		return nil, err
	}
	return &Reference{Name: id.Name, inventory: inv, flags: a.Flags(ctx, id)}, nil
}

func (r *Reference) command() string { return "pmda" + r.Name }

func (r *Reference) summary() string {
	return cmp.Or(strings.TrimSpace(r.Summary), "Performance Co-Pilot agent "+r.Name)
}

// A format writes the parts of a document. Each method escapes its text, which
// holds only graphic characters and spaces.
type format interface {
	section(title string)
	entry(name string) // a metric, an instance domain or a flag, which the blocks that follow describe
	paragraph(text string)
	verbatim(lines []string)
}

// writeBody writes what both documents have in common.
func (r *Reference) writeBody(f format) {
	inv := r.inventory
	f.paragraph(view.OneLine(fmt.Sprintf(
		"This agent serves metrics to pmcd, the collector daemon of Performance Co-Pilot. Its name is %s, and its domain is %d.",
		r.Name, inv.Domain)))
	if sentence := list("Labels of every metric", inventory.LabelNames(inv.Labels)); sentence != "" {
		f.paragraph(view.OneLine(sentence))
	}
	for i, flag := range r.flags {
		if i == 0 || flag.Heading() != r.flags[i-1].Heading() {
			f.section(flag.Heading())
		}
		f.entry(view.OneLine(flag.Synopsis()))
		writeText(f, flag.Usage)
	}
	f.section("Metrics")
	for _, m := range inv.Metrics {
		f.entry(view.OneLine(m.Name))
		writeHelp(f, m.Help)
		f.paragraph(view.OneLine(r.facts(m)))
	}
	if len(inv.InDoms) > 0 {
		f.section("Instance domains")
	}
	for _, d := range inv.InDoms {
		f.entry(d.ID.String())
		writeHelp(f, d.Help)
		f.paragraph(view.OneLine(r.inDomFacts(d)))
	}
}

func (r *Reference) facts(m inventory.Metric) string {
	d := m.Desc
	text := fmt.Sprintf("Type %v, %v", d.Type, d.Sem)
	if d.Units != 0 {
		text += ", in " + d.Units.String()
	}
	text += ". PMID " + d.PMID.String() + "."
	if d.InDom != pcp.NullInDom {
		text += " Instance domain " + d.InDom.String() + "."
	}
	return text + list("Labels", inventory.LabelNames(r.inventory.ClusterLabels[d.PMID.Cluster()], m.Labels)) +
		list("Other names", m.Aliases)
}

func (r *Reference) inDomFacts(d inventory.InDom) string {
	var users []string
	for _, m := range r.inventory.Metrics {
		if m.Desc.InDom == d.ID {
			users = append(users, m.Name)
		}
	}
	const mostNamed = 3
	text := "Used by " + strings.Join(users[:min(len(users), mostNamed)], ", ")
	if len(users) > mostNamed {
		text += fmt.Sprintf(" and %d more", len(users)-mostNamed)
	}
	return text + "." + list("Labels", inventory.LabelNames(d.Labels)) +
		list("Labels of each instance", d.InstanceLabelNames())
}

// list returns a sentence with a leading space, or nothing if there are no items.
func list(title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return " " + title + ": " + strings.Join(items, ", ") + "."
}

// writeHelp gives the first line a paragraph of its own.
func writeHelp(f format, help string) {
	first, rest, _ := strings.Cut(help, "\n")
	writeText(f, first)
	writeText(f, rest)
}

// laidOut matches a line whose place matters: one that is indented, has columns, or is an item of a list.
var laidOut = regexp.MustCompile(`^ |[^.:!? ]  |   |^([-*+]|\d+[.):]) `)

// writeText lets prose be filled to the reader's width, and keeps the lines of tables and lists.
func writeText(f format, text string) {
	var block []string
	for line := range strings.SplitSeq(view.EscapeLines(expandTabs(text))+"\n", "\n") {
		if strings.TrimSpace(line) != "" {
			block = append(block, strings.TrimRight(line, " "))
			continue
		}
		if len(block) > 1 && slices.ContainsFunc(block, laidOut.MatchString) {
			f.verbatim(block)
		} else if len(block) > 0 {
			f.paragraph(view.OneLine(strings.Join(block, " ")))
		}
		block = nil
	}
}

// expandTabs keeps columns aligned as they are on a terminal.
func expandTabs(text string) string {
	const tabWidth = 8
	var b strings.Builder
	column := 0
	for _, r := range text {
		switch r {
		case '\t':
			b.WriteString(strings.Repeat(" ", tabWidth-column%tabWidth))
			column = 0
			continue
		case '\n':
			column = -1
		}
		b.WriteRune(r)
		column++
	}
	return b.String()
}
