package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// An outcome is a row that has been measured.
type outcome struct {
	row
	result
}

func (o outcome) missed() bool {
	if o.maxBytes > 0 {
		return o.Bytes > o.maxBytes
	}
	return o.target > 0 && o.Ratio > o.target
}

// verdict returns the target and whether it was met. Both are empty for a row with no target.
func (o outcome) verdict() (target, verdict string) {
	switch {
	case o.maxBytes > 0:
		target = fmt.Sprintf("%g MB", o.maxBytes/1e6)
	case o.target > 0:
		target = strconv.FormatFloat(o.target, 'f', -1, 64)
	default:
		return "", ""
	}
	if o.missed() {
		return target, "missed"
	}
	return target, "met"
}

func (o outcome) ratioText() string {
	if o.maxBytes > 0 && o.Ratio == 0 {
		return "" // The size has nothing to be compared with.
	}
	text := strconv.FormatFloat(o.Ratio, 'f', max(2, decimals(o.Ratio, 2)), 64)
	if o.AtMost {
		return "under " + text
	}
	return text
}

// A table writes a section as Markdown that is aligned for a terminal too.
type table struct {
	w       io.Writer
	figures int // how many of a result's cells it shows
	widths  []int
}

func startTable(w io.Writer, s section) table {
	t := table{w: w, figures: len(s.columns), widths: []int{0}}
	for _, r := range s.rows {
		t.widths[0] = max(t.widths[0], utf8.RuneCountInString(r.title))
	}
	headings := slices.Concat(s.columns, []string{s.ratio, "Target", ""})
	for _, heading := range headings {
		t.widths = append(t.widths, max(9, utf8.RuneCountInString(heading)))
	}
	fmt.Fprintf(w, "\n### %s\n\n", s.title)
	t.line("", headings...)
	var rules []string
	for _, width := range t.widths {
		rules = append(rules, strings.Repeat("-", width))
	}
	t.line(rules[0], rules[1:]...)
	return t
}

func (t table) add(o outcome) {
	target, verdict := o.verdict()
	t.line(o.title, slices.Concat(o.Cells[:t.figures], []string{o.ratioText(), target, verdict})...)
}

func (t table) addFailed(r row) {
	t.line(r.title, append(make([]string, t.figures+2), "failed")...)
}

func (t table) line(title string, texts ...string) {
	for i, text := range append([]string{title}, texts...) {
		fmt.Fprintf(t.w, "| %-*s ", t.widths[i], text)
	}
	fmt.Fprintln(t.w, "|")
}

func formatBytes(n float64) string { return digits(n/1e6) + " MB" }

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
