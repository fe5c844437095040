package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// numbers are as C, Java, .NET and Python print them.
var numbers = strings.Fields(`0 -0 7 +7 007 1.500000 1. .5 1e+06 1.000000e-07 inf -inf INF nan -nan NAN 18446744073709551615
	1.0E10 4.9E-324 1.7976931348623157E308 Infinity -Infinity NaN -0.0
	1E+15 1.5E-05 1.23450000E+003 1e16 1e-07 1_000 1_000.5 +Inf 1e999 0.30000000000000004`)

var integers = strings.Fields("0 -0 +7 007 1_000 4294967295")

func allNumbers() (doc string) {
	for i, number := range numbers {
		doc += fmt.Sprintf("n{i=\"%d\"} %s\n", i, number)
	}
	return doc
}

// randomDocument returns near-misses of the format that the Python agent reads to the end.
func randomDocument(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var doc strings.Builder
	line := func(parts ...string) {
		doc.WriteString(pick("", "", " ", "\t") + strings.Join(parts, "") + pick("\n", "\n", "\r\n", " \n", "\n\n"))
	}
	blank := func() string { return pick(" ", " ", "  ", "\t") }
	for i := range 10 {
		name := fmt.Sprint(pick("m", "Mixed_Case", "job:rate", "dotted.name"), i, pick("", "", "_total", "_seconds", "_bytes_count", "_microseconds_sum"))
		values := numbers
		if random.IntN(4) > 0 {
			line("#", blank(), "HELP", blank(), pick(name, name, "another"), pick("", " One  line.", ` Two\nlines \\ here.`, " Größe."))
		}
		switch random.IntN(5) {
		case 0:
		case 1:
			line("# PCP5 ", "named.m", fmt.Sprint(i), " 0.0.0 ", pick("u32", "u64", "64"), " 60.1 ", pick("counter", "instant", "discrete"), " ",
				pick("none", "Kibibytes", "4 Kbyte", "count / 10 sec", "byte^2 / KB"))
			values = integers
		default:
			line("# TYPE", blank(), pick(name, name, "another"), blank(), pick("counter", "gauge", "untyped", "histogram", "summary", "COUNTER"))
		}
		series, more := random.IntN(4), pick("", `,vhost="/"`, ` , vhost="/",q="",vhost="/"`)
		for n := range max(series, 1) {
			labels := pick("", "", "{}", " { }")
			if series > 0 {
				own := fmt.Sprintf(`id%s=%s"%d%s"`, pick("", " "), pick("", " "), n, pick("", " a b", "é", "}", "#", ",x=", "'"))
				labels = pick("{", " {", "{ ") + own + more + pick("}", ",}", " }")
			}
			line(name, labels, blank(), pick(values...), pick("", "", " 1700000000000", "\t1.7e9", " -1", ` # {trace="a}"} 1`, ` 17 # {} 0.5 17.5`))
		}
		// The Python agent would let a PCP5 comment cover the next name too.
		if len(values) == len(integers) || random.IntN(2) == 0 {
			line(pick("#", "# EOF", "# UNIT x bytes", "#a comment"))
		}
	}
	return doc.String()
}

func TestServesWhatThePythonAgentServes(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(7, 8))
	sources := files{
		"encoding.url": serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "UTF-8")
			fmt.Fprintln(w, "a 1")
		}),
		"cookie.url": serve(t, func(w http.ResponseWriter, r *http.Request) {
			if _, err := r.Cookie("seen"); err != nil {
				http.SetCookie(w, &http.Cookie{Name: "seen", Value: "1"})
				http.Redirect(w, r, "/", http.StatusFound)
				return
			}
			fmt.Fprintln(w, "a 2")
		}),
		"optional.url": newExporter(t, "a 3\ngo_b 4\n").URL + "\nFILTER: OPTIONAL METRIC go_",
		"script.sh":    "#!/bin/sh\necho a 5\n",
		"script.conf":  "host: db\ntimeout: never\n",
	}
	sources["numbers.url"] = newExporter(t, allNumbers()).URL
	for i := range 10 {
		sources[fmt.Sprintf("random%d.url", i)] = newExporter(t, randomDocument(random)).URL
	}
	tree := newTree(t, sources)
	python := startPython(t, tree)
	want, wantHelp := facts(t, python, "openmetrics"), python.Output(t, "pminfo", "-tT", "openmetrics.script")
	pcplab.Check(t, python.Stop())
	if len(want) < 300 {
		t.Fatalf("the Python agent gave only %d facts", len(want))
	}
	ours := startGo(t, tree, "-t", "60", "--max-age", "1h")
	awaitScraped(t, ours)
	wantSame(t, facts(t, ours, "openmetrics"), want)
	if got := ours.Output(t, "pminfo", "-tT", "openmetrics.script"); got != wantHelp {
		t.Errorf("a sample without HELP is shown as %q, want %q", got, wantHelp)
	}
}
