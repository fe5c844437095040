package main

import (
	"slices"

	"github.com/pmdago/pmda/bench/internal/workload"
)

var goAndC = []string{"Go", "C"}

// sections are the tables of the report, in order.
var sections = []section{
	otlpSection,
	scrapeSection,
	pythonScrapeSection,
	{title: "At a client's pace", columns: goAndC, ratio: "Go / C", rows: pacedRows()},
	pacedHubSection,
	{title: "Footprint", columns: goAndC, ratio: "Go / C", rows: footprintRows},
	{title: "Back to back", columns: []string{"Go", "C", "Python"}, ratio: "Go / C", rows: pipeRows()},
	{title: "Through pmcd", columns: []string{"Go", "Replay", "C"}, ratio: "Go / replay", rows: pmcdRows},
	hubSection,
	bridgeSection,
	{title: "Less friendly work", columns: goAndC, ratio: "Go / C", rows: unfriendlyRows},
	{title: "Sockets", columns: goAndC, ratio: "Go / C", rows: slices.Concat(socketRows(overUnix), socketRows(overInet))},
	{title: "Scale and rest", columns: goAndC, ratio: "Ratio", rows: scaleRows},
}

// A section is a table of rows.
type section struct {
	title   string
	columns []string // the headings of a result's cells
	ratio   string   // the heading of that column
	rows    []row
}

// A row is one measurement and its target. A row with neither kind of target is only reported.
type row struct {
	id       string // GROUP/NAME, which -rows matches
	title    string
	target   float64 // the most that the result's Ratio may be
	maxBytes float64 // the most that its Bytes may be
	measure  method

	spec    workload.Spec
	over    transport
	paced   []pacedSetup // what a paced row compares
	profile int          // how many instances the profile names; 0 for no profile
	saved   int          // how many ids the agent finds saved
	python  bool         // whether the Python agent runs too
	cpu     bool         // whether requests are timed by the agent's CPU time
	rounds  int
	repeats int // requests in a turn
}

// A method measures a row. It takes every size from the row, so that a test can make it small.
type method func(*lab, row) result

// cells are figures with their units, one for each column of the section.
type cells [3]string

// A result is what was measured for a row.
type result struct {
	Cells  cells   `json:"cells"`
	Ratio  float64 `json:"ratio"`            // of the first cell to the second, unless the row's title says otherwise
	AtMost bool    `json:"at_most,omitzero"` // C was stopped, so the true ratio is lower
	Bytes  float64 `json:"bytes,omitzero"`   // the first cell as a number, for a row with maxBytes
	Busy   bool    `json:"busy,omitzero"`    // other work was loading the machine
}
