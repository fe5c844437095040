package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// secondName returns the second name of a double without units that has gained labels.
func secondName(name string) string {
	return shape.SecondName(name, shape.Shape{Type: pcp.TypeFloat64, Sem: pcp.Instant, Instances: true})
}

// replayed returns the rows of values that pmval prints for a metric, without repeats and gaps.
func replayed(t *testing.T, pmcd *pcplab.PMCD, archive, metric string) string {
	t.Helper()
	pmcd.Output(t, "pmval", "-t", "50msec", "-a", archive, metric) // This one interpolates.
	var rows []string
	for line := range strings.Lines(pmcd.Replay(t, archive, metric)) {
		words := strings.Fields(line)
		if len(words) < 2 || strings.Count(words[0], ":") != 2 {
			continue
		}
		var values []string
		for _, word := range words[1:] {
			if value, err := strconv.ParseFloat(word, 64); err == nil {
				values = append(values, fmt.Sprint(value))
			}
		}
		if values != nil {
			rows = append(rows, strings.Join(values, " "))
		}
	}
	return strings.Join(slices.Compact(rows), ", ")
}

func TestFamiliesChangeShapeUnderPmlogger(t *testing.T) {
	t.Parallel()
	const labelled = "%[1]s{a=\"p\"} 10\n%[1]s{a=\"q\"} 20\n"
	mixed := "mixed 8\nmixed{q=\"a\"} 2\nmixed{q=\"b\"} 5\n"
	app := newExporter(t, "step 1\nloses{a=\"p\"} 3\ngap 1\nnogap 1\n"+mixed+"# TYPE retyped gauge\nretyped 6\n")
	tree := newTree(t, files{"app.url": app.URL})
	pmcd := startGo(t, tree, "--max-age", "0", "-t", "60")
	await(t, pmcd, "-f openmetrics.app", "value 8")
	logger := pmcd.Record(t, "openmetrics.app")
	logger.Await(t, "value 1", "openmetrics.app.step")

	app.doc.Store("step 2\nnogap 1\n" + mixed)
	logger.Await(t, "value 2", "openmetrics.app.step")
	last := "step 3\nloses 4\n" + fmt.Sprintf(labelled, "gap") + fmt.Sprintf(labelled, "nogap") + "nogap 7\n" + mixed + "# TYPE retyped counter\nretyped 9\n"
	app.doc.Store(last)
	logger.AwaitCount(t, 2, "value 20", secondName("openmetrics.app.nogap"))
	logger.AwaitCount(t, 2, "value 20", secondName("openmetrics.app.gap"))

	archive := logger.Finish(t)
	counter := shape.SecondName("retyped", shape.Shape{Type: pcp.TypeFloat64, Sem: pcp.Counter})
	for name, want := range map[string]string{
		"loses": "3, 4", "gap": "1", secondName("gap"): "10 20", "nogap": "1, 7", secondName("nogap"): "10 20", "mixed": "8 2 5",
		"retyped": "6", counter: "9",
	} {
		if got := replayed(t, pmcd, archive, "openmetrics.app."+name); got != want {
			t.Errorf("%s replays as %q, want %q", name, got, want)
		}
	}
	await(t, pmcd, "-f openmetrics.control.status",
		"success, but openmetrics.app.gap was float64 instant without instances and is now float64 instant with instances, so it is served as "+
			secondName("openmetrics.app.gap")+" (the log has 2 more)")
	if log := read(t, pmcd.LogDir(), "openmetrics.log"); strings.Count(log, shape.Message) != 3 {
		t.Errorf("the log does not have each change once:\n%s", log)
	}

	before := await(t, pmcd, "-mdf openmetrics.app", "value 20")
	pcplab.Check(t, pmcd.Restart())
	await(t, pmcd, "-mdf openmetrics.app", strings.Split(before, "\n\n")...)

	write(t, tree, files{"app.url": app.URL + "\nACCEPT: gap$"})
	await(t, pmcd, "-mf openmetrics.app.gap", "PMID: 144.1.2", `"1 a:q"] value 20`)
	write(t, tree, files{"app.url": app.URL})
	awaitUnlisted(t, pmcd, secondName("openmetrics.app.gap"))
	await(t, pmcd, "-f openmetrics.app.gap openmetrics.app.nogap", `"1 a:q"] value 20`, "nogap\n    value 7")
}

func TestDescriptorsStayThroughOtherChanges(t *testing.T) {
	t.Parallel()
	app := newExporter(t, `# PCP5 wide 0.0.0 double PM_INDOM_NULL instant none
wide 1.5
# PCP5 size 0.0.0 u64 PM_INDOM_NULL instant Kbyte
size 2
# PCP old instant none
moves 3
# TYPE jobs counter
jobs 4
# TYPE pod gauge
pod 5
`)
	pmcd := startGo(t, newTree(t, files{"app.url": app.URL + "\nFILTER: OPTIONAL LABEL id"}), "--max-age", "0", "-t", "60")
	await(t, pmcd, "-f openmetrics.app", "value 5")
	app.doc.Store(`# PCP5 wide 0.0.0 32 PM_INDOM_NULL instant none
wide -11
# PCP5 size 0.0.0 u64 PM_INDOM_NULL instant byte
size 12
# PCP new counter sec
moves 13
#
jobs 14
# TYPE pod gauge
pod{id="a"} 99
pod{id="b"} 15
`)
	size := shape.SecondName("size", shape.Shape{Type: pcp.TypeUint64, Sem: pcp.Instant, Units: pcp.Bytes})
	await(t, pmcd, "-mf openmetrics.app", "wide PMID: 144.1.0\n    value -11", size+" PMID: 144.1.5\n    value 12",
		"new PMID: 144.1.6\n    value 13", "jobs PMID: 144.1.3\n    value 14", "pod PMID: 144.1.4\n    value 15")
	await(t, pmcd, "-d openmetrics.app.wide", "Type: double")
	await(t, pmcd, "-d openmetrics.app.jobs", "Semantics: counter")
	await(t, pmcd, "-mdf openmetrics.app.size openmetrics.app.old", "Units: Kbyte\nNo value", "old PMID: 144.1.2")
	await(t, pmcd, "-f openmetrics.control.status", "1 of the samples replaced an earlier one for the same instance; first, line 11")
}
