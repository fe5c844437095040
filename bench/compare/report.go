package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// An outcome is a row that has been measured.
type outcome struct {
	row
	result
}

func (o outcome) met() bool { return o.ratio <= o.target }

func (o outcome) ratioText() string {
	text := strconv.FormatFloat(o.ratio, 'f', max(2, decimals(o.ratio, 2)), 64)
	if o.atMost {
		return "under " + text
	}
	return text
}

// A table writes a section as Markdown that is aligned for a terminal too.
type table struct {
	w      io.Writer
	widths []int
	python bool
}

func startTable(w io.Writer, s section) table {
	t := table{w: w, widths: []int{0, 17, 9, 9, 11, 6, 6}}
	for _, r := range s.rows {
		t.widths[0] = max(t.widths[0], len([]rune(r.title)))
		t.python = t.python || r.python
	}
	fmt.Fprintf(w, "\n### %s\n\n", s.title)
	t.line("", "Go", "C", "Python", s.ratio, "Target", "")
	var rules []string
	for _, width := range t.widths {
		rules = append(rules, strings.Repeat("-", width))
	}
	t.line(rules...)
	return t
}

func (t table) add(o outcome) {
	verdict := "missed"
	if o.met() {
		verdict = "met"
	}
	t.line(o.title, o.cells[0], o.cells[1], o.cells[2], o.ratioText(), strconv.FormatFloat(o.target, 'f', -1, 64), verdict)
}

func (t table) line(texts ...string) {
	const pythonColumn = 3
	for i := range texts {
		texts[i] = fmt.Sprintf("%-*s", t.widths[i], texts[i])
	}
	if !t.python {
		texts = slices.Delete(texts, pythonColumn, pythonColumn+1)
	}
	fmt.Fprintf(t.w, "| %s |\n", strings.Join(texts, " | "))
}

func formatSeconds(s float64) string {
	for _, unit := range []string{"s", "ms", "µs"} {
		if s >= 1 {
			return digits(s) + " " + unit
		}
		s *= 1000
	}
	return digits(s) + " ns"
}

// digits formats x to three significant digits, or as a whole number if that has more.
func digits(x float64) string { return strconv.FormatFloat(x, 'f', decimals(x, 3), 64) }

func decimals(x float64, significant int) int {
	if x <= 0 {
		return 0
	}
	return max(0, significant-1-int(math.Floor(math.Log10(x))))
}
