package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The lines between which a page holds what is written here.
const (
	reportStart = "<!-- Written by scripts/bench -docs. -->\n"
	reportEnd   = "<!-- End of what scripts/bench writes. -->\n"
)

// recordPath holds the figures from which the pages are written, so that a run can replace only some.
const recordPath = "bench/results.json"

// headlines are the rows that the README and the chart show, with titles that name the peer.
var headlines = []struct{ id, title string }{
	{"otlp/push", "A Collector that drops all: CPU time of a pushed point"},
	{"scrape/cpu", "vmagent: CPU time of a scraped sample"},
	{"scrape/memory", "vmagent, which keeps none: peak memory for 200,000 series"},
	{"scrape/python", "PCP's Python scraper: CPU time of a fetch, 100 × 500"},
	{"paced/pipe/10x10/cpu", "C: CPU time of a fetch each second, 10 × 10"},
	{"paced/pipe/10x1k/cpu", "C: CPU time of a fetch each second, 10 × 1,000"},
	{"footprint/early", "C: own memory after 200 requests"},
	{"fetch/10x100k", "C: fetches back to back, 10 × 100,000"},
	{"memory/peak", "C: peak memory, 10 × 100,000"},
}

// A record is the latest result of each row, by id, all from one machine.
type record struct {
	Machine string            `json:"machine"`
	Rows    map[string]result `json:"rows"`
}

func readRecord(root string) (rec record) {
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(root, recordPath))), &rec); err != nil {
		failf("%s: %w", recordPath, err)
	}
	return rec
}

// readRecordOf refuses the record of another machine, since the page names only one.
func readRecordOf(root, machine string) record {
	rec := readRecord(root)
	if rec.Machine != machine {
		failf("the other rows were measured on %s, and this is %s: leave out -rows", rec.Machine, machine)
	}
	return rec
}

// write saves the record and rewrites the pages from it.
func (rec record) write(root string) {
	for path, text := range rec.files(root) {
		check(os.WriteFile(filepath.Join(root, path), []byte(text), 0o644))
	}
}

// files returns what each file that shows the figures should hold, by its path below root.
func (rec record) files(root string) map[string]string {
	files := map[string]string{recordPath: string(must(json.MarshalIndent(rec, "", "\t"))) + "\n", "docs/performance.svg": chart(rec.headlines())}
	for path, report := range map[string]string{"docs/performance.md": rec.report(), "README.md": rec.summary()} {
		before, rest, _ := strings.Cut(string(must(os.ReadFile(filepath.Join(root, path)))), reportStart)
		_, after, found := strings.Cut(rest, reportEnd)
		if !found {
			failf("%s: want the lines %q and %q", path, reportStart, reportEnd)
		}
		files[path] = before + reportStart + "\n" + report + "\n" + reportEnd + after
	}
	return files
}

// outcomes returns the rows of s that have been measured.
func (rec record) outcomes(s section) (outcomes []outcome) {
	for _, r := range s.rows {
		if res, ok := rec.Rows[r.id]; ok {
			outcomes = append(outcomes, outcome{r, res})
		}
	}
	return outcomes
}

func (rec record) headlines() (shown []outcome) {
	var all []outcome
	for _, s := range sections {
		all = append(all, rec.outcomes(s)...)
	}
	for _, h := range headlines {
		if i := slices.IndexFunc(all, func(o outcome) bool { return o.id == h.id }); i >= 0 {
			all[i].title = h.title
			shown = append(shown, all[i])
		}
	}
	return shown
}

// report returns all tables.
func (rec record) report() string {
	var tables strings.Builder
	busy := false
	for _, s := range sections {
		outcomes := rec.outcomes(s)
		if outcomes == nil {
			continue
		}
		s.rows = nil
		for _, o := range outcomes {
			s.rows, busy = append(s.rows, o.row), busy || o.Busy
		}
		t := startTable(&tables, s)
		for _, o := range outcomes {
			t.add(o)
		}
	}
	return preamble(rec.Machine, busy) + "\n" + tables.String()
}

// summary returns the README's table.
func (rec record) summary() string {
	var text strings.Builder
	text.WriteString("| Peer and work | pmda | Peer | Ratio |\n|---|---|---|---|\n")
	for _, o := range rec.headlines() {
		fmt.Fprintf(&text, "| %s | %s | %s | %s |\n", o.title, o.Cells[0], o.Cells[1], o.ratioText())
	}
	return text.String()
}

func preamble(machine string, busy bool) string {
	text := "Measured on " + machine + "."
	if busy {
		text += "\n**The machine was busy, so these times are unreliable.**"
	}
	return text
}
