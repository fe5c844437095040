package view

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// The lines above and below the rows.
const headerLines, footerLines = 2, 4

// columns are widths, which only grow, so that the columns stay in place.
type columns struct{ name, number, unit int }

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
			name:   max(v.columns.name, widths.StringWidth(e.name), len("METRIC")),
			number: max(v.columns.number, widths.StringWidth(e.number), 7),
			unit:   max(v.columns.unit, widths.StringWidth(e.unit), 5),
		}
		entries[i] = e
	}
	c := v.columns
	// On a narrow screen the trend gives way first, then the name, and the value last.
	const gaps, shortTrend, shortName = 7, 16, 8
	spare := width - c.number - c.unit - gaps
	c.name = min(c.name, max(spare-shortTrend, min(width/2, spare), shortName))

	heading := &line{room: width, palette: p}
	heading.add(dim, "  "+fit(v.firstHeading(), c.name)+"  "+widths.FillLeft("VALUE", c.number))
	if spare-c.name > len("TREND") {
		heading.add(dim, " "+fit("", c.unit)+"  TREND")
	}
	lines := []string{v.header(width, p), heading.String()}
	for i, e := range entries {
		lines = append(lines, e.draw(&line{room: width, palette: p}, c, visible[i].isInstance(), v.top+i == v.cursor))
	}
	for len(lines) < headerLines+v.pageSize {
		lines = append(lines, "")
	}
	lines = append(lines, v.footer(width, p)...)
	return lines[:min(len(lines), height)]
}

// firstHeading names the metric of instances whose own row has scrolled away.
func (v *liveView) firstHeading() string {
	if v.top < len(v.rows) && v.rows[v.top].isInstance() {
		return Escape(v.rows[v.top].metric.Name)
	}
	return "METRIC"
}

func (e entry) draw(l *line, c columns, isInstance, chosen bool) string {
	marker, nameStyle := "  ", bold
	if isInstance {
		nameStyle = plain
	}
	if chosen {
		marker, nameStyle = "▌ ", bold+";"+cyan
	}
	l.add(cyan, marker)
	if e.number == "" && e.remark == "" {
		return l.add(nameStyle, e.name).String()
	}
	l.add(nameStyle, fit(e.name, c.name)+"  ")
	if e.number == "" {
		return l.add(e.remarkStyle, widths.FillLeft(e.remark, c.number)).String()
	}
	l.add(plain, widths.FillLeft(e.number, c.number)+" ").add(dim, fit(e.unit, c.unit)+"  ")
	trend, trendStyle := sparkline(e.points, l.room-1), green
	if strings.Trim(trend, " "+string(bars[0])) == "" {
		trendStyle = dim // A flat line is dimmed, so that the others stand out.
	}
	return l.add(trendStyle, trend).String()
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
	newLine := func() *line { return &line{room: width, palette: p} }
	rule, about, facts := newLine(), newLine(), newLine()
	rule.add(dim, fmt.Sprintf("── %d/%d ", min(v.cursor+1, len(v.rows)), len(v.rows)))
	if v.order != byName {
		rule.add(dim, "── ").add(yellow, "by "+v.order.String()+" ")
	}
	if v.changingOnly {
		rule.add(dim, "── ").add(yellow, "changing only ")
	}
	if len(v.rows) == 0 {
		about.add(yellow, "  nothing matches")
	} else if r := v.rows[v.cursor]; r.metric == nil {
		about.add(bold, "  "+r.title())
	} else {
		about.add(bold, "  "+Escape(r.name)).add(plain, "  "+Escape(r.metric.Help))
		facts.add(dim, "  "+v.facts(r))
	}
	rule.add(dim, strings.Repeat("─", rule.room))
	return []string{rule.String(), about.String(), facts.String(), v.keys(newLine())}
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

func (v *liveView) keys(l *line) string {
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
		l.add(yellow, "  /"+Escape(v.query)+"▏")
		hints = []keyHint{{"enter", "keep"}, {"esc", "clear"}}
	case v.query != "":
		l.add(yellow, "  /"+Escape(v.query))
	}
	for _, hint := range hints {
		l.add(cyan, "  "+hint.key).add(dim, " "+hint.action)
	}
	return l.String()
}

// A line takes styled text until it is full.
type line struct {
	strings.Builder
	palette
	room int
}

func (l *line) add(s style, text string) *line {
	if l.room > 0 {
		text = widths.Truncate(text, l.room, "…")
		l.room -= widths.StringWidth(text)
		l.WriteString(l.paint(s, text))
	}
	return l
}
