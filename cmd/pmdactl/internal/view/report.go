package view

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/check"
)

// shownPerRule keeps one common fault from burying the others.
const shownPerRule = 10

var severityStyles = map[check.Severity]style{check.Error: red, check.Warning: yellow, check.Note: cyan}

// PrintReport writes the findings grouped by rule, and a summary. Unless all is
// set, it shortens long groups.
func PrintReport(w io.Writer, r *check.Report, all bool) error {
	out, colours := bufio.NewWriter(w), paletteFor(w)
	for rest := r.Findings; len(rest) > 0; {
		rule := rest[0].Rule
		n := slices.IndexFunc(rest, func(f check.Finding) bool { return f.Rule != rule })
		if n < 0 {
			n = len(rest)
		}
		fmt.Fprintf(out, "%s [%s]\n", colours.paint(severityStyles[rule.Severity], string(rule.Severity)), rule.Name)
		for i, f := range rest[:n] {
			if i == shownPerRule && !all {
				fmt.Fprintf(out, "  and %d more, which --all shows\n", n-i)
				break
			}
			fmt.Fprintf(out, "  %s: %s\n", colours.paint(bold, Escape(f.Subject)), Escape(f.Problem))
		}
		fmt.Fprintf(out, "  %s %s\n\n", colours.paint(green, "fix:"), wrap(rule.Fix, 72, "       "))
		rest = rest[n:]
	}
	fmt.Fprintln(out, summary(r, colours))
	return out.Flush()
}

func summary(r *check.Report, colours palette) string {
	verdict := colours.paint(green, "ok")
	if r.Count(check.Error) > 0 {
		verdict = colours.paint(red, "FAIL")
	}
	text := fmt.Sprintf("%s: %s, %s", verdict, Plural(r.Count(check.Error), "error"), Plural(r.Count(check.Warning), "warning"))
	if r.Metrics == 0 {
		return text
	}
	text += fmt.Sprintf(" in %s, %s and %s\n", Plural(r.Metrics, "metric"), Plural(r.Instances, "instance"), Plural(r.Values, "value"))
	restart := "restart not tested"
	if r.Restarted {
		restart = "restart tested"
	}
	return text + colours.paint(dim, fmt.Sprintf("handshake %s, slowest answer %s, %s", Brief(r.Stats.Handshake), Brief(r.Stats.Slowest), restart))
}

// Brief rounds a duration for reading.
func Brief(d time.Duration) string {
	number, unit := readable(float64(d), timeSteps[0].units)
	return number + " " + unit
}

func wrap(text string, width int, indent string) string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, "\n"+indent)
}

type jsonReport struct {
	Errors    int             `json:"errors"`
	Warnings  int             `json:"warnings"`
	Metrics   int             `json:"metrics"`
	Instances int             `json:"instances"`
	Values    int             `json:"values"`
	Handshake float64         `json:"handshake_seconds"`
	Slowest   float64         `json:"slowest_answer_seconds"`
	Restarted bool            `json:"restarted"`
	Findings  []check.Finding `json:"findings"`
}

// PrintReportJSON writes r as one document.
func PrintReportJSON(w io.Writer, r *check.Report) error {
	return WriteJSON(w, jsonReport{
		Errors: r.Count(check.Error), Warnings: r.Count(check.Warning),
		Metrics: r.Metrics, Instances: r.Instances, Values: r.Values,
		Handshake: r.Stats.Handshake.Seconds(), Slowest: r.Stats.Slowest.Seconds(), Restarted: r.Restarted,
		Findings: append([]check.Finding{}, r.Findings...),
	}, true)
}
