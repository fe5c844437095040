package view

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// The lines above and below the rows.
const headerLines, footerLines = 2, 4

// columns are widths, which only grow, so that the table does not twitch.
type columns struct{ name, number, unit int }

// An entry is the text of a row. It has a number, or else a remark.
type entry struct {
	name, number, unit string
	remark             string
	remarkStyle        style
	points             []float64
}

func (b *board) entry(r row) entry {
	m := *r.metric
	e := entry{name: Escape(m.Name)}
	if r.isInstance() {
		e.name = "  " + Escape(r.value.Instance.Name)
	}
	if r.value == nil {
		if len(m.Values) == 0 {
			e.remarkStyle, e.remark = status(m)
		}
		return e
	}
	past := b.history.of(m, *r.value)
	rate, hasRate := past.rate()
	x, isNumber := r.value.Value.Float64()
	e.points = past.points
	switch isRate := isEvent(m.Desc.Type) || m.Desc.Sem == pcp.Counter && !b.totals; {
	case !isNumber && !isEvent(m.Desc.Type):
		e.remark = exact(r.value.Value)
	case isRate:
		e.number, e.unit = readableRate(rate, m.Desc.Units)
		if !hasRate {
			e.number = "…"
		}
	case b.totals || m.Desc.Units == 0 && x >= 1e15:
		e.number, e.unit = exact(r.value.Value), unitsName(m.Desc.Units)
	default:
		e.number, e.unit = readable(x, m.Desc.Units)
	}
	return e
}

// draw returns the screen's lines, none of them wider than width.
func (b *board) draw(width, height int, p palette) []string {
	b.pageSize = max(height-headerLines-footerLines, 1)
	b.top = max(min(b.top, b.cursor, len(b.rows)-b.pageSize), b.cursor-b.pageSize+1, 0)
	visible := b.rows[b.top:min(b.top+b.pageSize, len(b.rows))]
	entries := make([]entry, len(visible))
	for i, r := range visible {
		e := b.entry(r)
		b.columns = columns{
			name:   max(b.columns.name, cells.StringWidth(e.name), len("METRIC")),
			number: max(b.columns.number, cells.StringWidth(e.number), 7),
			unit:   max(b.columns.unit, cells.StringWidth(e.unit), 5),
		}
		entries[i] = e
	}
	c := b.columns
	// On a narrow screen the trend gives way first, then the name, and the value last.
	const gaps, shortTrend, shortName = 7, 16, 8
	spare := width - c.number - c.unit - gaps
	c.name = min(c.name, max(spare-shortTrend, min(width/2, spare), shortName))

	heading := &line{room: width, palette: p}
	heading.add(dim, "  "+fit(b.firstHeading(), c.name)+"  "+cells.FillLeft("VALUE", c.number))
	if spare-c.name > len("TREND") {
		heading.add(dim, " "+fit("", c.unit)+"  TREND")
	}
	lines := []string{b.header(width, p), heading.String()}
	for i, e := range entries {
		lines = append(lines, e.draw(&line{room: width, palette: p}, c, visible[i].isInstance(), b.top+i == b.cursor))
	}
	for len(lines) < headerLines+b.pageSize {
		lines = append(lines, "")
	}
	lines = append(lines, b.footer(width, p)...)
	return lines[:min(len(lines), height)]
}

// firstHeading names the metric of instances whose own row has scrolled away.
func (b *board) firstHeading() string {
	if b.top < len(b.rows) && b.rows[b.top].isInstance() {
		return Escape(b.rows[b.top].metric.Name)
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
		return l.add(e.remarkStyle, cells.FillLeft(e.remark, c.number)).String()
	}
	l.add(plain, cells.FillLeft(e.number, c.number)+" ").add(dim, fit(e.unit, c.unit)+"  ")
	trend, trendStyle := sparkline(e.points, l.room-1), green
	if strings.Trim(trend, " "+string(bars[0])) == "" {
		trendStyle = dim // the eye should go to what moves
	}
	return l.add(trendStyle, trend).String()
}

func (b *board) header(width int, p palette) string {
	pace := "every " + b.interval.String()
	if b.paused {
		pace = "PAUSED"
	}
	left := fmt.Sprintf(" %s · %s · %s · fetch %s", Escape(b.title), plural(len(b.snapshot.Metrics), "metric"), pace, brief(b.snapshot.Took))
	clock := b.snapshot.Time.Format(" 15:04:05 ")
	return p.paint(banner, fit(fit(left, width-len(clock))+clock, width))
}

func (b *board) footer(width int, p palette) []string {
	newLine := func() *line { return &line{room: width, palette: p} }
	rule, about, facts := newLine(), newLine(), newLine()
	if len(b.rows) == 0 {
		about.add(yellow, "  nothing matches")
	} else {
		r := b.rows[b.cursor]
		rule.add(dim, fmt.Sprintf("── %d/%d ", b.cursor+1, len(b.rows)))
		about.add(bold, "  "+Escape(r.metric.Name)).add(plain, "  "+Escape(r.metric.Help))
		facts.add(dim, "  "+b.facts(r))
	}
	rule.add(dim, strings.Repeat("─", rule.room))
	return []string{rule.String(), about.String(), facts.String(), b.keys(newLine())}
}

func (b *board) facts(r row) string {
	m := *r.metric
	if !m.Described {
		return ""
	}
	facts, labels := []string{fmt.Sprintf("%v %v", m.Desc.Type, m.Desc.Sem), "id " + m.Desc.PMID.String()}, m.Labels
	if v := r.value; v != nil {
		now := cmp.Or(b.history.of(m, *v).latest, strings.TrimSpace(exact(v.Value)+" "+unitsName(m.Desc.Units)))
		facts, labels = append([]string{now}, facts...), pmcd.MergeLabels(labels, v.Labels)
	}
	if len(labels) > 0 {
		facts = append(facts, Escape(labels.String()))
	}
	return strings.Join(facts, " · ")
}

func (b *board) keys(l *line) string {
	hints := [][2]string{{"q", "quit"}, {"↑↓", "move"}, {"/", "search"}, {"space", "pause"}, {"r", "raw values"}}
	if b.paused {
		hints[3][1] = "resume"
	}
	if b.totals {
		hints[4][1] = "rates"
	}
	switch {
	case b.typing:
		l.add(yellow, "  /"+Escape(b.query)+"▏")
		hints = [][2]string{{"enter", "keep"}, {"esc", "clear"}}
	case b.query != "":
		l.add(yellow, "  /"+Escape(b.query))
		hints[2] = [2]string{"esc", "clear"}
	}
	for _, hint := range hints {
		l.add(cyan, "  "+hint[0]).add(dim, " "+hint[1])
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
		text = cells.Truncate(text, l.room, "…")
		l.room -= cells.StringWidth(text)
		l.WriteString(l.paint(s, text))
	}
	return l
}
