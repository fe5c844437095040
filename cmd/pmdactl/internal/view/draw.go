package view

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// The lines above and below the rows.
const headerLines, footerLines = 2, 4

// columns are widths, which only grow, so that the columns stay in place.
type columns struct{ name, number, unit, trend int }

// An entry is the text of a row. It has a number, or else a remark.
type entry struct {
	name, number, unit string
	remark             string
	remarkStyle        style
	points             []float64
}

func (v *liveView) entry(r row) entry {
	if r.folded != nil {
		return entry{name: r.title(), remark: r.folded.String(), remarkStyle: dim}
	}
	m := *r.metric
	e := entry{name: r.title()}
	if r.isInstance() {
		e.name = "  " + Escape(r.value.Instance.Name)
	}
	if r.value == nil {
		if len(m.Values) == 0 {
			e.remarkStyle, e.remark = status(m)
		}
		return e
	}
	past := v.history.of(m, *r.value)
	rate, hasRate := past.rate()
	x, isNumber := r.value.Value.Float64()
	e.points = past.points
	switch isRate := pdu.HoldsEvents(m.Desc.Type) || m.Desc.Sem == pcp.Counter && !v.totals && v.order != byValue; {
	case !isNumber && !pdu.HoldsEvents(m.Desc.Type):
		e.remark = exact(r.value.Value)
	case isRate:
		e.number, e.unit = readableRate(rate, m.Desc.Units)
		if !hasRate {
			e.number = "…"
		}
	case v.totals || m.Desc.Units == 0 && x >= 1e15:
		e.number, e.unit = exact(r.value.Value), unitsName(m.Desc.Units)
	default:
		e.number, e.unit = readable(x, m.Desc.Units)
	}
	return e
}

// draw returns the screen's lines, none of them wider than width.
func (v *liveView) draw(width, height int, p palette) []string {
	v.pageSize = max(height-headerLines-footerLines, 1)
	v.top = max(min(v.top, v.cursor, len(v.rows)-v.pageSize), v.cursor-v.pageSize+1, 0)
	visible := v.rows[v.top:min(v.top+v.pageSize, len(v.rows))]
	entries := make([]entry, len(visible))
	for i, r := range visible {
		e := v.entry(r)
		v.columns = columns{
			name:   max(v.columns.name, ansi.StringWidth(e.name), len("METRIC")),
			number: max(v.columns.number, ansi.StringWidth(e.number), 7),
			unit:   max(v.columns.unit, ansi.StringWidth(e.unit), 5),
		}
		entries[i] = e
	}
	c := v.columns
	// On a narrow screen the trend gives way first, then the name, and the value last.
	const gaps, shortTrend, shortName = 7, 16, 8
	spare := width - c.number - c.unit - gaps
	c.name = min(c.name, max(spare-shortTrend, min(width/2, spare), shortName))

	heading := "  " + fit(v.firstHeading(), c.name) + "  " + alignRight("VALUE", c.number)
	if c.trend = spare - c.name - 1; c.trend >= len("TREND") {
		heading += " " + fit("", c.unit) + "  TREND"
	}
	lines := []string{v.header(width, p), p.paint(dim, heading)}
	for i, e := range entries {
		lines = append(lines, e.draw(p, c, visible[i].isInstance(), v.top+i == v.cursor))
	}
	for len(lines) < headerLines+v.pageSize {
		lines = append(lines, "")
	}
	lines = append(lines, v.footer(width, p)...)
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, width, "…")
	}
	return lines[:min(len(lines), height)]
}

// firstHeading names the metric of instances whose own row has scrolled away.
func (v *liveView) firstHeading() string {
	if v.top < len(v.rows) && v.rows[v.top].isInstance() {
		return Escape(v.rows[v.top].metric.Name)
	}
	return "METRIC"
}

func (e entry) draw(p palette, c columns, isInstance, chosen bool) string {
	marker, nameStyle := "  ", bold
	if isInstance {
		nameStyle = plain
	}
	if chosen {
		marker, nameStyle = p.paint(cyan, "▌ "), bold+";"+cyan
	}
	if e.number == "" && e.remark == "" {
		return marker + p.paint(nameStyle, e.name)
	}
	line := marker + p.paint(nameStyle, fit(e.name, c.name)) + "  "
	if e.number == "" {
		return line + p.paint(e.remarkStyle, alignRight(e.remark, c.number))
	}
	trend, trendStyle := sparkline(e.points, c.trend), green
	if strings.Trim(trend, " "+string(bars[0])) == "" {
		trendStyle = dim // A flat line is dimmed, so that the others stand out.
	}
	return line + alignRight(e.number, c.number) + " " + p.paint(dim, fit(e.unit, c.unit)) + "  " + p.paint(trendStyle, trend)
}

func (v *liveView) header(width int, p palette) string {
	pace := "every " + v.interval.String()
	if v.paused {
		pace = "PAUSED"
	}
	left := fmt.Sprintf(" %s · %s · %s · fetch %s", Escape(v.title), Plural(len(v.snapshot.Metrics), "metric"), pace, Brief(v.snapshot.Took))
	clock := v.snapshot.Time.Format(" 15:04:05 ")
	return p.paint(banner, fit(fit(left, width-len(clock))+clock, width))
}

func (v *liveView) footer(width int, p palette) []string {
	rule := p.paint(dim, fmt.Sprintf("── %d/%d ", min(v.cursor+1, len(v.rows)), len(v.rows)))
	if v.order != byName {
		rule += p.paint(dim, "── ") + p.paint(yellow, "by "+v.order.String()+" ")
	}
	if v.changingOnly {
		rule += p.paint(dim, "── ") + p.paint(yellow, "changing only ")
	}
	rule += p.paint(dim, strings.Repeat("─", max(width-ansi.StringWidth(rule), 0)))
	var about, facts string
	if len(v.rows) == 0 {
		about = p.paint(yellow, "nothing matches")
	} else if r := v.rows[v.cursor]; r.metric == nil {
		about = p.paint(bold, r.title())
	} else {
		about, facts = p.paint(bold, r.title())+"  "+Escape(r.metric.Help), v.facts(r)
	}
	return []string{rule, "  " + about, "  " + p.paint(dim, facts), v.keys(p)}
}

func (v *liveView) facts(r row) string {
	m := *r.metric
	if !m.Described {
		return ""
	}
	facts, labels := []string{fmt.Sprintf("%v %v", m.Desc.Type, m.Desc.Sem), "id " + m.Desc.PMID.String()}, m.Labels
	if value := r.value; value != nil {
		now := cmp.Or(v.history.of(m, *value).latest, strings.TrimSpace(exact(value.Value)+" "+unitsName(m.Desc.Units)))
		facts, labels = append([]string{now}, facts...), pmcd.MergeLabels(labels, value.Labels)
	}
	if len(labels) > 0 {
		facts = append(facts, Escape(labels.String()))
	}
	return strings.Join(facts, " · ")
}

type keyHint struct{ key, action string }

func (v *liveView) keys(p palette) (line string) {
	search, pause, raw := keyHint{"/", "search"}, keyHint{"space", "pause"}, keyHint{"r", "raw"}
	if v.paused {
		pause.action = "resume"
	}
	if v.totals {
		raw.action = "rates"
	}
	if v.query != "" {
		search = keyHint{"esc", "clear"}
	}
	hints := []keyHint{{"q", "quit"}, search, {"s", "sort"}, {"c", "changing"}, {"←→", "fold"}, {"z", "fold all"}, raw, pause}
	switch {
	case v.typing:
		line = p.paint(yellow, "  /"+Escape(v.query)+"▏")
		hints = []keyHint{{"enter", "keep"}, {"esc", "clear"}}
	case v.query != "":
		line = p.paint(yellow, "  /"+Escape(v.query))
	}
	for _, hint := range hints {
		line += p.paint(cyan, "  "+hint.key) + p.paint(dim, " "+hint.action)
	}
	return line
}
