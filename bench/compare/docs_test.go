package main

import (
	"encoding/xml"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const moduleRoot = "../.."

var update = flag.Bool("update", false, "rewrite the pages from "+recordPath)

func TestPagesShowTheRecordedFigures(t *testing.T) {
	rec := readRecord(moduleRoot)
	if *update {
		rec.write(moduleRoot)
	}
	for path, want := range rec.files(moduleRoot) {
		got, err := os.ReadFile(filepath.Join(moduleRoot, path))
		pcplab.Check(t, err)
		if string(got) != want {
			t.Errorf("%s does not match the rows and their results: go test ./bench/compare -run %s -update", path, t.Name())
		}
	}
}

func TestIDsAreUniqueAndHeadlinesExist(t *testing.T) {
	t.Parallel()
	ids := map[string]bool{}
	for _, s := range sections {
		for _, r := range s.rows {
			if ids[r.id] {
				t.Errorf("two rows are called %s", r.id)
			}
			ids[r.id] = true
		}
	}
	for _, h := range headlines {
		if !ids[h.id] {
			t.Errorf("no row is called %s", h.id)
		}
	}
}

func TestReport(t *testing.T) {
	t.Parallel()
	rec := record{Machine: "a machine", Rows: map[string]result{
		"paced/pipe/10x10/cpu": {Cells: cells{formatSeconds(12.34e-6), formatSeconds(0.5)}, Ratio: 1.2},
		"paced/pipe/10x1k/cpu": {Ratio: 3, Busy: true},
		"footprint/early":      {Ratio: 3, Bytes: 2.5e6},
		"footprint/late":       {Ratio: 0.5, Bytes: 2.6e6},
		"footprint/size":       {Ratio: 100},
	}}
	text := strings.Join(strings.Fields(rec.report()+rec.summary()), " ")
	for _, want := range []string{
		"a machine. **The machine was busy",
		"| CPU time, 10 × 10, pipe | 12.3 µs | 500 ms | 1.20 | 1.2 | met |",
		"| 3.00 | 0.3 | missed |",
		"| 3.00 | 2.5 MB | met |",
		"| 0.50 | 2.5 MB | missed |",
		"| 100.00 | | |",
		"| C: CPU time of a fetch each second, 10 × 10 | 12.3 µs | 500 ms | 1.20 |",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}

	var svg struct {
		Texts []string `xml:"text"`
	}
	pcplab.Check(t, xml.Unmarshal([]byte(chart(rec.headlines())), &svg))
	if !slices.Contains(svg.Texts, "3.00 missed") {
		t.Errorf("the chart says %q", svg.Texts)
	}
}

func TestFiguresOfTwoMachinesAreNotMixed(t *testing.T) {
	t.Parallel()
	if err := catch(func() { readRecordOf(moduleRoot, "an abacus") }); !mentions(err, "leave out -rows") {
		t.Errorf("got %v", err)
	}
}
