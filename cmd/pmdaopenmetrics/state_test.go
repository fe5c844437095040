package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// The second release wrote testdata/release2/state while it served the documents day1 and day2
// beside it, after the Python agent had served python. Started again on that state, it printed
// pminfo.txt for day3. Never edit these files to make a test pass.
func TestStateOfTheSecondReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	app := newExporter(t, read(t, "testdata/release2/day3.prom"))
	tree := newTree(t, files{"app.url": app.URL})
	pcplab.Check(t, os.CopyFS(tree.StateDir(), os.DirFS("testdata/release2/state")))
	pmcd := startGo(t, tree, "-t", "60", "--expire", "876000h")
	for range 2 {
		if got, want := listing(t, pmcd), read(t, "testdata/release2/pminfo.txt"); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
		// From now on, the catalogue alone has the ids of metrics.
		pcplab.Check(t, pmcd.Stop())
		for _, name := range []string{"144.openmetrics", "144.0.py", "144.1.py"} {
			pcplab.Check(t, os.RemoveAll(filepath.Join(tree.StateDir(), name)))
		}
		pmcd = startGo(t, tree, "-t", "60", "--expire", "876000h")
	}
}

// listing returns the ids, descriptors and values of the samples of the source app, in a fixed order.
func listing(t *testing.T, pmcd *pcplab.PMCD) string {
	t.Helper()
	await(t, pmcd, "-f openmetrics.control.status", `"app"] value "success`)
	metrics := strings.Split(strings.TrimSpace(await(t, pmcd, "-mdf openmetrics.app", "value 99")), "\n\n")
	metrics = slices.DeleteFunc(metrics, ourOwn.MatchString)
	slices.Sort(metrics)
	return strings.Join(metrics, "\n\n") + "\n"
}

func TestIDsLastWithAStateDirectoryThatCannotBeWritten(t *testing.T) {
	t.Parallel()
	app := newExporter(t, "a 1\nb 2\n")
	tree := pcplab.NewUnprivilegedTree(t)
	tree.Setenv("TMPDIR", tree.Get("PCP_TMPFILE_DIR"))
	write(t, tree, files{"app.url": app.URL})
	tree.WriteFile(t, "var/config/pmda/144.openmetrics", "pmdaopenmetrics-ids 2\nsource 2 0 \"app\"\nmetric 2 0 \"old\" served\n")
	pcplab.Check(t, os.Chmod(tree.StateDir(), 0o555))
	pmcd := startGo(t, tree, "-t", "60")
	want := []string{"app.a PMID: 144.2.1", "app.b PMID: 144.2.2"}
	await(t, pmcd, "-m openmetrics", want...)

	app.doc.Store("b 4\na 5\n")
	pcplab.Check(t, pmcd.Restart())
	await(t, pmcd, "-mf openmetrics", append(want, "value 4")...)
}

func TestEmptyLabelIsNoLabel(t *testing.T) {
	t.Parallel()
	app := newExporter(t, "a_total{x=\"1\",y=\"\"} 1\nb{y=\"\"} 1\n")
	pmcd := startGo(t, newTree(t, files{"app.url": app.URL}), "--max-age", "0", "-t", "60")
	await(t, pmcd, "-f openmetrics.app", `"0 x:1"] value 1`)
	logger := pmcd.Record(t, "openmetrics.app")
	for i, labels := range []string{`y="",x="1"`, `x="1"`, `z="",x="1",y=""`} {
		app.doc.Store(fmt.Sprintf("a_total{%s} %d\nb %[2]d\n", labels, i+1))
		logger.Await(t, fmt.Sprintf(`[0 or "0 x:1"] value %d`, i+1), "openmetrics.app.a_total")
	}
	archive := logger.Finish(t)
	for _, name := range []string{"openmetrics.app.a_total", "openmetrics.app.b"} {
		if got := replayed(t, pmcd, archive, name); got != "1, 2, 3" {
			t.Errorf("%s replays as %q", name, got)
		}
	}
	if out := await(t, pmcd, "-l openmetrics.app", `"x":"1"`); strings.Contains(out, `"y"`) {
		t.Errorf("an empty label is served:\n%s", out)
	}
}
