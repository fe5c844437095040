package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// switchToGo has a running pmcd replace the Python agent with ours.
func switchToGo(t *testing.T, pmcd *pcplab.PMCD, args ...string) {
	t.Helper()
	config := omlab.Go(t, args...)
	var conf string
	for line := range strings.Lines(read(t, pmcd.Get("PCP_PMCDCONF_PATH"))) {
		if strings.HasPrefix(line, "openmetrics") {
			line = config.Agents[0] + "\n"
		}
		conf += line
	}
	pcplab.Check(t, os.WriteFile(pmcd.Get("PCP_PMCDCONF_PATH"), []byte(conf), 0o644))
	pcplab.Check(t, pmcd.Reload())
}

func TestSwitchWhileSourcesAreDown(t *testing.T) {
	t.Parallel()
	// The names of these say nothing of their descriptors, so only the archive can.
	const logged = `# TYPE jobs counter
jobs %[1]d
# PCP5 disk.read 60.0.4 u64 60.1 counter 4 Kibibytes
disk_read{instname="sda"} %[1]d
`
	const unlogged = `# TYPE wait_seconds histogram
wait_seconds_bucket{le="+Inf"} 2
wait_seconds_sum 3
wait_seconds_count 2
# TYPE asked_total counter
asked_total{code="200"} 4
asked_created{code="200"} 5
# TYPE free_bytes gauge
free_bytes 6
queue_length 7
`
	app, other := newExporter(t, fmt.Sprintf(logged, 1)), newExporter(t, unlogged+"# TYPE hits counter\nhits 8\n")
	pmcd := startPython(t, newTree(t, files{
		"app.url": app.URL, "other.url": other.URL + "\nMETADATA: queue_ u32 PM_INDOM_NULL discrete count", "up.url": newExporter(t, "a 1\n").URL,
	}))
	names := slices.DeleteFunc(strings.Fields(await(t, pmcd, "openmetrics.other", "hits")), func(name string) bool { return strings.HasSuffix(name, "hits") })
	describe := append([]string{"-md"}, names...)
	want := pmcd.Output(t, "pminfo", describe...)
	logger := pmcd.Record(t, "openmetrics.app", "openmetrics.up")
	logger.Await(t, "value 1", "openmetrics.app.disk.read")

	docs := other.doc.Swap("down")
	app.doc.Store("down")
	switchToGo(t, pmcd, "-t", "60")
	await(t, pmcd, "-f openmetrics.control.failures", `"other"] value`)
	logger.AwaitRecords(t, 3, "openmetrics.up.a")
	if got := pmcd.Output(t, "pminfo", describe...); got != want {
		t.Errorf("while the source is down, its metrics are%s\nwant%s", got, want)
	}

	app.doc.Store(fmt.Sprintf(logged, 2))
	other.doc.Store(docs)
	logger.AwaitCount(t, 2, `"sda"] value 2`, "openmetrics.app.disk.read")
	if got := replayed(t, pmcd, logger.Finish(t), "openmetrics.app.jobs"); got != "1, 2" {
		t.Errorf("jobs replays as %q", got)
	}
	// A wrong guess gives way to what the Python agent served.
	await(t, pmcd, "-df openmetrics.other.hits", "Semantics: counter", "value 8")
}

func TestGivenInstanceNamesSurviveTheSwitch(t *testing.T) {
	t.Parallel()
	lines := []string{`hits{instname="GET /a"} 1`, `hits{instname="GET /b"} 2`, `hits{instname="GET"} 3`}
	disks := []string{`disks{instance=""} 4`, `disks{instance="sda"} 5`}
	mixed := []string{`mixed{instance="x"} 6`, `mixed{k="v"} 7`}
	document := func() string {
		return "# PCP hits instant none\n" + strings.Join(lines, "\n") + "\n# PCP disks instant none\n" + strings.Join(disks, "\n") +
			"\n# PCP mixed instant none\n" + strings.Join(mixed, "\n") + "\n"
	}
	old, forward := newExporter(t, document()), newExporter(t, document())
	tree := newTree(t, files{"carried.url": old.URL})
	pmcd := startPython(t, tree)
	await(t, pmcd, "-f openmetrics.carried", `[1 or "GET /b"] value 2`, `[1 or "sda"] value 5`, `[0 or "0 x"] value 6`)

	for _, list := range [][]string{lines, disks, mixed} {
		slices.Reverse(list)
	}
	old.doc.Store(document())
	switchToGo(t, pmcd, "-t", "60")
	await(t, pmcd, "-f openmetrics.control.failures", "value")
	write(t, tree, files{"forward.url": forward.URL, "backward.url": old.URL})
	await(t, pmcd, "-f openmetrics.carried", `[1 or "GET /b"] value 2`, `[0 or "(empty)"] value 4`, `[1 or "sda"] value 5`, `[0 or "0 x"] value 6`)
	for _, source := range []string{"carried", "forward", "backward"} {
		await(t, pmcd, "-f openmetrics."+source, `"GET /a"] value 1`, `"GET /b"] value 2`, `"GET"] value 3`, `or "sda"] value 5`, ` x"] value 6`)
	}

	logger := pmcd.Record(t, "openmetrics.carried.hits")
	logger.AwaitRecords(t, 2, "openmetrics.carried.hits")
	for _, from := range [][]string{{"-s", "1"}, {"-U", logger.Finish(t)}} {
		if out := pmcd.Output(t, "pmval", append(from, "-f", "1", "-i", `"GET /b"`, "openmetrics.carried.hits")...); !strings.Contains(out, " 2.0") || strings.Contains(out, " 1.0") {
			t.Errorf("pmval %s gives another instance for GET /b:\n%s", from, out)
		}
	}
}
