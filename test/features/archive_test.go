package features

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"syscall"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

func TestArchiveNamesAndLabelsRowsThatLastOneCollection(t *testing.T) {
	t.Parallel()
	n := 0
	pmcd := lab{config: pcplab.Config{Self: true}}.start(t, registry(t, &pmda.Table[int]{
		InDom: &pmda.InDom{Name: "demo.generation"},
		Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
			n++
			rows.Add(fmt.Sprint("g", n), n)
			return nil
		},
		Labels:  func(n int) pcp.Labels { return pcp.Labels{pcp.NewLabel("n", n)} },
		Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "demo.n"}, func(n int) int { return n })},
	}))
	// Each is the other's second client.
	loggers := []*pcplab.Logger{pmcd.Record(t, "demo"), pmcd.Record(t, "demo")}
	for _, logger := range loggers {
		logger.AwaitRecords(t, 10, "demo.n")
	}
	for _, logger := range loggers {
		archive := logger.Finish(t)
		values, labels := pmcd.Output(t, "pmdumplog", "-m", archive, "demo.n"), pmcd.Output(t, "pmdumplog", "-e", archive)
		wantNone(t, values, "???")
		records := regexp.MustCompile(`or "g(\d+)"\] value (\d+)`).FindAllStringSubmatch(values, -1)
		if len(records) < 10 {
			t.Fatalf("too few records in:\n%s", values)
		}
		for _, record := range records {
			if record[1] != record[2] {
				t.Errorf("%s has the wrong name", record[0])
			}
		}
		// pmlogger 6 asks for labels only with its first record.
		wantAll(t, labels, `{"n":`+records[0][1]+`}`)
	}
}

func TestLoggerOutlivesAnUpgradeThatRemovesAMetric(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	more := tree.WriteFile(t, "names.more", "")
	pmcd := startRoster(t, tree, "a")
	pid := rosterPID(t, pmcd)
	pmcd.Await(t, "value 77", "pminfo", "-f", "roster.added")
	logger := pmcd.Record(t, "roster")
	logger.Await(t, "(roster.added): value 77")

	must(t, os.Remove(more))
	must(t, syscall.Kill(pid, syscall.SIGTERM))
	revive(t, pmcd, 1)
	logger.Await(t, "(roster.added): No values returned")
	logger.AwaitRecords(t, 2, "roster.length")
	wantNone(t, pmcd.Output(t, "pminfo", "roster"), "roster.added")
	wantAll(t, pmcd.Replay(t, logger.Finish(t), "roster.added"), "77")
}
