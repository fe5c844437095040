package view

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/inventory"
	"github.com/pmdago/pmda/pcp"
)

// maxNameColumn keeps one long name from pushing every value away.
const maxNameColumn = 48

// A Printer writes snapshots as text, in colour if Out is a terminal.
type Printer struct {
	Out     io.Writer
	Long    bool     // add help, descriptors and labels
	History *History // if not nil, add the time and counters' rates
}

type page struct {
	*bufio.Writer
	palette
	width int // of the names
}

// Print writes every value exactly, with its units.
func (p Printer) Print(s *Snapshot) error {
	out := page{Writer: bufio.NewWriter(p.Out), palette: paletteFor(p.Out), width: nameWidth(s.Metrics)}
	if p.History != nil {
		fmt.Fprintln(out, out.paint(dim, "# "+s.Time.Format("2006-01-02 15:04:05.000")))
	}
	for i, m := range s.Metrics {
		if p.Long && i > 0 {
			fmt.Fprintln(out)
		}
		p.printMetric(out, s, m)
	}
	if p.History != nil {
		fmt.Fprintln(out)
	}
	return out.Flush()
}

func nameWidth(metrics []Metric) int {
	width := 0
	for _, m := range metrics {
		width = max(width, ansi.StringWidth(Escape(m.Name)))
		for _, v := range m.Values {
			if m.Desc.InDom != pcp.NullInDom {
				width = max(width, len("  ")+ansi.StringWidth(Escape(v.Instance.Name)))
			}
		}
	}
	return min(width, maxNameColumn)
}

func (out page) row(s style, name, rest string) {
	if rest != "" {
		rest = padding(name, out.width) + "  " + rest
	}
	fmt.Fprintln(out, out.paint(s, name)+rest)
}

// status returns what stands in for the values of a metric that has none.
func status(m Metric) (style, string) {
	switch {
	case m.Err != nil:
		return red, "error: " + Escape(m.Err.Error())
	case m.Desc.Type == pcp.TypeUnsupported:
		return dim, "not supported here"
	}
	return dim, "no values"
}

func (p Printer) printMetric(out page, s *Snapshot, m Metric) {
	name := Escape(m.Name)
	single := len(m.Values) == 1 && m.Desc.InDom == pcp.NullInDom
	switch {
	case len(m.Values) == 0:
		out.row(bold, name, out.paint(status(m)))
	case single:
		out.row(bold, name, p.value(out, m, m.Values[0]))
	default:
		out.row(bold, name, "")
	}
	if p.Long && m.Described {
		out.details(m)
	}
	for _, v := range m.Values {
		if !single {
			out.row(plain, "  "+Escape(v.Instance.Name), p.value(out, m, v))
		}
		for _, e := range v.Value.Events() {
			fmt.Fprintln(out, "    "+s.eventLine(e))
		}
	}
}

func (p Printer) value(out page, m Metric, v Value) string {
	text := out.paint(cyan, exact(v.Value))
	if m.Desc.Units != 0 {
		text += " " + out.paint(dim, m.Desc.Units.String())
	}
	if rate, known := p.History.of(m, v).rate(); known && m.Desc.Sem == pcp.Counter {
		number, unit := readableRate(rate, m.Desc.Units)
		text += "  " + out.paint(green, "("+number+" "+unit+")")
	}
	if p.Long && len(v.Labels) > 0 {
		text += "  " + out.paint(dim, Escape(v.Labels.String()))
	}
	return text
}

func (out page) details(m Metric) {
	note := func(s style, text string) {
		fmt.Fprintln(out, strings.TrimRight("  "+out.paint(dim, "|")+" "+out.paint(s, text), " "))
	}
	for line := range strings.Lines(EscapeLines(inventory.JoinHelp(m.Help, m.LongHelp))) {
		note(plain, strings.TrimSuffix(line, "\n"))
	}
	note(dim, describe(m.Desc))
	if len(m.Labels) > 0 {
		note(dim, "labels "+Escape(m.Labels.String()))
	}
}

func describe(d pcp.Desc) string {
	text := fmt.Sprintf("id %v, %v, %v, units %v", d.PMID, d.Type, d.Sem, d.Units)
	if d.InDom != pcp.NullInDom {
		text += ", indom " + d.InDom.String()
	}
	return text
}
