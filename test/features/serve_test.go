package features

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// A typeCase is a metric, with what pminfo should call its type and print as its value.
type typeCase struct {
	name, dataType, value string
	source                pmda.Source
}

func typeCases() (cases []typeCase) {
	add := func(c typeCase) { cases = append(cases, c) }
	add(typed("i32", 0, int32(math.MinInt32), "32-bit int", "-2147483648"))
	add(typed("u32", 1, uint32(math.MaxUint32), "32-bit unsigned int", "4294967295"))
	add(typed("i64", 2, int64(math.MinInt64), "64-bit int", "-9223372036854775808"))
	add(typed("u64", 3, uint64(math.MaxUint64), "64-bit unsigned int", "18446744073709551615"))
	add(typed("int", 4, -7, "64-bit int", "-7"))
	add(typed("uint", 5, uint(7), "64-bit unsigned int", "7"))
	add(typed("f32", 6, float32(-1.5), "float", "-1.5"))
	add(typed("f64", 7, 1e300, "double", "1e+300"))
	add(typed("bool", 8, true, "32-bit unsigned int", "1"))
	add(typed("text", 9, "größe ~", "string", `"größe ~"`))
	add(typed("empty", 10, "", "string", `""`))
	add(typed("bytes", 11, []byte{0, 1, 0xff}, "aggregate", "[0001ff]"))
	add(typed("duration", 12, time.Second, "64-bit int", "1000000000"))
	return cases
}

func typed[T pcp.Native](name string, item int, x T, dataType, value string) typeCase {
	name = "demo." + name
	return typeCase{name, dataType, value, pmda.Func(pmda.Metric{Name: name, ID: pmda.FixedID(0, item)}, func() T { return x })}
}

func TestEveryTypeUnderBothKindsOfNamespace(t *testing.T) {
	t.Parallel()
	static := "demo {\n"
	for item, c := range typeCases() {
		static += fmt.Sprintf("%s %d:0:%d\n", strings.TrimPrefix(c.name, "demo."), domain, item)
	}
	for kind, config := range map[string]pcplab.Config{"dynamic": {}, "static": {Roots: []string{"demo"}, Blocks: static + "}\n"}} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			reg := registry(t)
			for _, c := range typeCases() {
				must(t, reg.Register(c.source))
			}
			pmcd := lab{config: config}.start(t, reg)
			blocks := map[string]string{}
			for block := range strings.SplitSeq(strings.TrimSpace(pmcd.Output(t, "pminfo", "-mdf", "demo")), "\n\n") {
				blocks[strings.Fields(block)[0]] = block + "\n"
			}
			for item, c := range typeCases() {
				wantAll(t, blocks[c.name], fmt.Sprintf("PMID: %d.0.%d\n", domain, item), "Data Type: "+c.dataType+" ", " "+c.value+"\n")
			}
			wantAll(t, blocks["demo.duration"], "Units: nanosec")
			wantAll(t, attempt(pmcd, "pminfo", "demo.nosuch"), "Unknown metric name")
		})
	}
}

func TestUnitsAndSemantics(t *testing.T) {
	t.Parallel()
	metrics := map[string]pmda.Metric{
		"instant  Units: none":         {Name: "demo.plain"},
		"counter  Units: count":        {Name: "demo.requests", Sem: pcp.Counter, Units: pcp.Count},
		"discrete  Units: Gbyte":       {Name: "demo.capacity", Sem: pcp.Discrete, Units: pcp.GiB},
		"instant  Units: Mbyte / sec":  {Name: "demo.rate", Units: pcp.MiB.Per(pcp.Seconds)},
		"counter  Units: microsec":     {Name: "demo.busy", Sem: pcp.Counter, Units: pcp.Microseconds},
		"instant  Units: byte / count": {Name: "demo.mean", Units: pcp.Bytes.Per(pcp.Count)},
	}
	reg := registry(t)
	for _, m := range metrics {
		must(t, reg.Register(pmda.Func(m, func() int { return 0 })))
	}
	pmcd := lab{}.start(t, reg)
	for want, m := range metrics {
		wantAll(t, pmcd.Output(t, "pminfo", "-d", m.Name), "Semantics: "+want+"\n")
	}
}

func TestErrorsReachClientsAndSpareOtherMetrics(t *testing.T) {
	t.Parallel()
	failing := func(name string, err error) pmda.Source {
		return &pmda.Group[int]{
			Collect: func(context.Context) (int, error) { return 0, fmt.Errorf("wrapped: %w", err) },
			Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: name}, func(n int) int { return n })},
		}
	}
	pmcd := lab{}.start(t, registry(t, constant("demo.fine", 1),
		failing("demo.old", pcp.ErrAppVersion), failing("demo.later", pcp.ErrAgain), failing("demo.ipc", pcp.ErrIPC)))
	wantAll(t, pmcd.Output(t, "pmprobe", "-v", "demo"),
		"demo.fine 1 1\n", fmt.Sprintf("demo.old %d ", pcp.ErrAppVersion), fmt.Sprintf("demo.later %d ", pcp.ErrAgain), "demo.ipc -")
}

func TestProfileSelectsInstances(t *testing.T) {
	t.Parallel()
	pmcd := lab{}.start(t, registry(t, lengths("demo.length", &pmda.InDom{Name: "demo.word"}, fixed("a", "bb", "ccc"))))
	out := pmcd.Output(t, "pmval", "-s", "1", "-w", "5", "-i", "ccc,a", "demo.length")
	wantAll(t, strings.Join(strings.Fields(out), " "), "a ccc 1 3")
	wantAll(t, attempt(pmcd, "pmval", "-s", "1", "-i", "dddd", "demo.length"), "instance dddd not available")
}

func TestEveryRequestOfDbpmda(t *testing.T) {
	t.Parallel()
	table := lengths("demo.word.length", &pmda.InDom{Name: "demo.word", Serial: pmda.FixedSerial(3), Help: "some words"}, fixed("a", "bb c"))
	table.Columns[0] = pmda.Col(pmda.Metric{Name: "demo.word.length", ID: pmda.FixedID(0, 1)}, func(s string) int { return len(s) })
	table.Labels = func(word string) pcp.Labels { return pcp.Labels{pcp.NewLabel("word", word)} }
	level := int32(5)
	reg := registry(t, table, pmda.Func(pmda.Metric{Name: "demo.level", ID: pmda.FixedID(0, 0), Help: "a level"}, func() int32 { return level }).
		OnStore(func(_ context.Context, n int32) error { level = n; return nil }))
	tree := pcplab.NewTree(t)
	socket := lab{tree: tree}.listen(t, reg)

	steps := [][2]string{
		{"open socket unix " + socket, "Connect to PMDA"},
		{"attr \"username\" \"alice\"", "Success"},
		{"desc 400.0.1", "Data Type: 64-bit int  InDom: 400.3"},
		{"desc 400.9.9", "Unknown or illegal metric identifier"},
		{"fetch 400.0.0 400.9.9 400.0.0", "numpmid: 3"},
		{"getdesc on", ""},
		{"store 400.0.0 \"9\"", ""},
		{"fetch 400.0.0", "value 9"},
		{"instance 400.3", `[  1] inst: 1 name: "bb c"`},
		{"instance 400.3 1", `name: "bb c"`},
		{"instance 400.3 bb", "inst: 1"},
		{"instance 400.3 \"bb d\"", "Unknown or illegal instance identifier"},
		{"instance 400.7", "Unknown or illegal instance domain identifier"},
		{"profile 400.3 none", ""},
		{"fetch 400.0.1", "No values returned"},
		{"profile 400.3 add 1", ""},
		{"fetch 400.0.1", "numval: 1"},
		{"text 400.0.0", "[a level]"},
		{"text indom 400.3", "[some words]"},
		{"text 400.0.1", "not available"},
		{"label context", "returns 0 label sets"},
		{"label domain", `agent="demo"`},
		{"label instances 400.3", `word="bb c"`},
		{"pmid demo.level", "400.0.0"},
		{"pmid demo.nosuch", "Unknown metric name"},
		{"name 400.0.1", "demo.word.length"},
		{"children demo", "non-leaf word"},
		{"traverse demo", "demo.word.length"},
	}
	var commands []string
	for _, step := range steps {
		commands = append(commands, step[0])
	}
	answers := dbpmda(t, tree, tree.WriteFile(t, "root", "root {\n demo 400:*:*\n}\n"), commands)
	for i, step := range steps {
		if !strings.Contains(answers[i], step[1]) || step[1] == "" && strings.Contains(answers[i], "Error") {
			t.Errorf("want %q in: %s", step[1], answers[i])
		}
	}
}

// dbpmda returns what each command printed, after its own echo.
func dbpmda(t *testing.T, tree *pcplab.Tree, namespace string, commands []string) []string {
	t.Helper()
	out, err := tree.RunInput(strings.Join(commands, "\n")+"\n", "dbpmda", "-f", "-i", "-e", "-q", "60", "-n", namespace)
	must(t, err)
	answers := strings.Split(out, "dbpmda> ")[1:]
	if len(answers) < len(commands) {
		t.Fatalf("%d answers to %d commands:\n%s", len(answers), len(commands), out)
	}
	return answers[:len(commands)]
}
