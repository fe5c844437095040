package upgrade_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/upgrade"
	"github.com/pmdago/pmda/internal/check"
)

// schema reads "[@DOMAIN;] NAME ID TYPE INDOM SEMANTICS UNITS; ...", and puts the names below "t".
func schema(text string) *check.Schema {
	s := &check.Schema{Version: 1, Domain: 400}
	for line := range strings.SplitSeq(text, ";") {
		f := strings.Fields(line)
		if _, err := fmt.Sscanf(f[0], "@%d", &s.Domain); err != nil {
			s.Metrics = append(s.Metrics, check.SchemaMetric{
				Name: "t." + f[0], ID: f[1], Type: f[2], InDom: f[3], Semantics: f[4], Units: strings.Join(f[5:], " "),
			})
		}
	}
	return s
}

// upgradeThrough compares each version with the next, and returns the last comparison.
func upgradeThrough(t *testing.T, versions ...string) *upgrade.Comparison {
	t.Helper()
	c := new(upgrade.Comparison)
	for i := 1; i < len(versions); i++ {
		var err error
		if c, err = upgrade.Compare(upgrade.Input{Old: schema(versions[i-1]), New: schema(versions[i]), Rules: c.Rules}); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

func ruleLines(c *upgrade.Comparison) string {
	return strings.Join(slices.DeleteFunc(strings.Split(string(c.Rules), "\n"), func(line string) bool { return line == "" || line[0] == '#' || line == "global { }" }), "; ")
}

func TestOneMetricChanges(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ was, is, rule, why string }{
		{"uint32 none instant byte", "uint64 none instant byte", "type if U32 -> U64", ""},
		{"uint32 none instant byte", "int64 none instant byte", "type if U32 -> 64", ""},
		{"int32 none instant byte", "float64 none instant byte", "type if 32 -> DOUBLE", ""},
		{"float32 none instant byte", "float64 none instant byte", "type if FLOAT -> DOUBLE", ""},
		{"uint64 none instant Kbyte", "uint64 none instant byte", "units -> 1,0,0,BYTE,0,0 rescale", ""},
		{"int64 none counter sec", "int64 none counter nanosec", "units -> 0,1,0,0,NSEC,0 rescale", ""},
		{"float64 none instant byte / sec", "float64 none instant Mbyte / min", "units -> 1,-1,0,MBYTE,MIN,0 rescale", ""},
		{"float32 none instant byte", "float32 none instant Kbyte", "units -> 1,0,0,KBYTE,0,0 rescale", ""},

		{"uint64 none instant byte", "uint32 none instant byte", "", "uint32 cannot hold every uint64"},
		{"int32 none instant byte", "uint64 none instant byte", "", "uint64 cannot hold every int32"},
		{"uint64 none instant byte", "float64 none instant byte", "type if U64 -> DOUBLE", "float64 cannot hold every uint64"},
		{"uint32 none instant byte", "float32 none instant byte", "", "float32 cannot hold every uint32"},
		{"string none instant none", "uint64 none instant none", "", "uint64 cannot hold every string"},
		{"uint32 none instant byte", "uint64 none counter byte", "", "would mean something else"},
		{"uint64 none instant byte", "uint64 7 instant byte", "", "have no instances"},
		{"uint64 7 instant byte", "uint64 none instant byte", "", "lose their instances"},
		{"uint64 60.1 instant byte", "uint64 7 instant byte", "", "another agent's"},
		{"uint64 none instant byte", "uint64 none instant count", "", "measure different things"},
		{"uint32 none instant Kbyte", "uint64 none instant byte", "", "uint32 values could overflow"},
		{"uint64 none instant hour", "uint64 none instant nanosec", "", "uint64 values could overflow"},
		{"uint64 none instant byte", "uint64 none instant Kbyte", "", "would round"},
		{"uint64 none instant byte / min", "uint64 none instant byte / sec", "", "would round"},
		{"float32 none instant sec", "float64 none instant millisec", "", "would round"},
		{"float64 none instant mV", "float64 none instant V", "", "cannot convert these units"},
		{"float64 none instant Ebyte^2", "float64 none instant byte^2", "", "so large a factor"},
		{"string none instant byte", "string none instant Kbyte", "", "only numbers"},
	} {
		c := upgradeThrough(t, "a 0.0 "+tc.was, "a 0.0 "+tc.is)
		kind, rule := upgrade.Refused, ""
		if tc.why == "" {
			kind = upgrade.Lossless
		}
		if tc.rule != "" {
			rule = "metric t.a { " + tc.rule + " }"
		}
		if len(c.Changes) != 1 || c.Changes[0].Kind != kind || !strings.Contains(c.Changes[0].Why, tc.why) || ruleLines(c) != rule {
			t.Errorf("%s to %s: got %+v and the rules %q", tc.was, tc.is, c.Changes, ruleLines(c))
		}
	}
}

func TestSeveralMetricsAndVersions(t *testing.T) {
	t.Parallel()
	const (
		n      = " uint64 none instant byte"
		narrow = " uint32 none instant byte"
	)
	in := func(indom string) string { return " uint64 " + indom + " instant byte" }
	for name, tc := range map[string]struct {
		versions       []string
		changes, rules string // of the last upgrade
	}{
		"nothing":          {[]string{"a 0.0" + n, "a 0.0 UINT64 None Instant bytes"}, "", ""},
		"added, removed":   {[]string{"a 0.0" + n, "b 0.1" + n}, "removed a, added b", ""},
		"an id is reused":  {[]string{"a 0.0" + n, "b 0.0" + n}, "removed a, refused b", ""},
		"reused later":     {[]string{"a 0.0" + n + "; b 0.1" + n, "b 0.1" + n, "b 0.0" + n}, "refused b", ""},
		"an id handed on":  {[]string{"a 0.0" + n, "a 0.1" + n + "; b 0.0" + n}, "changed a, added b", "metric t.a { pmid -> 400.0.1 }"},
		"back, but other":  {[]string{"a 0.0" + n + "; b 0.1" + n, "b 0.1" + n, "a 0.0" + narrow + "; b 0.1" + n}, "refused a", ""},
		"back unchanged":   {[]string{"a 0.0" + n + "; b 0.1" + n, "b 0.1" + n, "a 0.0" + n + "; b 0.1" + n}, "added a", ""},
		"rules stay":       {[]string{"a 0.0" + narrow, "a 0.0" + n, "a 0.0" + n}, "", "metric t.a { type if U32 -> U64 }"},
		"a forced return":  {[]string{"a 0.0" + narrow, "a 0.0" + n, "a 0.0" + narrow}, "refused a", ""},
		"an indom returns": {[]string{"a 0.0" + in("1"), "a 0.0" + in("2"), "a 0.0" + in("1")}, "changed a", "indom 400.2 { indom -> 400.1 }"},
		"indoms swapped":   {[]string{"a 0.0" + in("1") + "; b 0.1" + in("2"), "a 0.0" + in("2") + "; b 0.1" + in("1")}, "refused a, refused b", ""},
		"an indom split":   {[]string{"a 0.0" + in("1") + "; b 0.1" + in("1"), "a 0.0" + in("1") + "; b 0.1" + in("2")}, "refused b", ""},
		"indoms joined":    {[]string{"a 0.0" + in("1") + "; b 0.1" + in("2"), "a 0.0" + in("3") + "; b 0.1" + in("3")}, "refused a, refused b", ""},
		"an indom reused":  {[]string{"a 0.0" + in("1"), "a 0.0" + in("2"), "a 0.0" + in("2") + "; b 0.1" + in("1")}, "refused b", ""},
		"onto a former":    {[]string{"a 0.0" + in("1") + "; b 0.1" + in("2"), "a 0.0" + in("1"), "a 0.0" + in("2")}, "refused a", ""},
		"an alias added":   {[]string{"a 0.0" + n, "a 0.0" + n + "; b 0.0" + n}, "refused a, added b", ""},
		"an alias split":   {[]string{"a 0.0" + n + "; b 0.0" + n, "a 0.2" + n + "; b 0.1" + n}, "refused a, refused b", "metric t.a { pmid -> 400.0.2 }"},
		"widened, then rescaled": {
			[]string{"a 0.0 uint32 none instant Kbyte", "a 0.0 uint64 none instant Kbyte", "a 0.0" + n}, "refused a", "",
		},
		"renamed by way of an alias": {
			[]string{"a 0.0" + narrow, "a 0.0" + narrow + "; b 0.0" + narrow, "b 0.0" + narrow, "b 0.0" + n}, "changed b", "metric t.b { type if U32 -> U64 }",
		},
	} {
		c := upgradeThrough(t, tc.versions...)
		var changes []string
		for _, change := range c.Changes {
			changes = append(changes, string(change.Kind)+" "+strings.TrimPrefix(change.Name, "t."))
		}
		if strings.Join(changes, ", ") != tc.changes || ruleLines(c) != tc.rules {
			t.Errorf("%s: got %+v and the rules %q", name, c.Changes, ruleLines(c))
		}
	}
}

func TestWhatIsPrinted(t *testing.T) {
	t.Parallel()
	c := upgradeThrough(t,
		"gone 0.0 string none instant none; size 0.1 uint32 none instant byte; total 0.2 uint64 none instant count",
		"new 0.3 string none instant none; size 0.1 uint64 none instant byte; total 0.2 uint64 none counter count")
	var out strings.Builder
	c.Print(&out)
	fmt.Fprint(&out, c.Err())
	const want = `added   t.new
removed t.gone
changed t.size: its type changed from uint32 to uint64
changed t.total: its semantics changed from instant to counter
the archives of the old and the new version could not be merged:
  t.total: its semantics changed from instant to counter, and recorded values would mean something else
Give each of these metrics a new name and id, or undo its change`
	if out.String() != want || !strings.Contains(c.Cost(), "hold t.total from before") {
		t.Errorf("got:\n%s\n%s", &out, c.Cost())
	}
}

func TestOnlyAReturnToAnEarlierFormGoesAhead(t *testing.T) {
	t.Parallel()
	const narrow, wide = "a 0.0 uint32 none instant byte", "a 0.0 uint64 none instant byte"
	if c := upgradeThrough(t, narrow, wide, narrow); c.Err() != nil || !strings.Contains(c.Cost(), "hold t.a from before") {
		t.Errorf("going back gives %v, and costs %q", c.Err(), c.Cost())
	}
	if c := upgradeThrough(t, narrow, wide, "a 0.0 int32 none instant byte"); c.Err() == nil {
		t.Error("a form that the metric never had was accepted")
	}
	// The rules that come with a version always know its own forms.
	shipped := upgradeThrough(t, wide, narrow).Rules
	if c, err := upgrade.Compare(upgrade.Input{Old: schema(wide), New: schema(narrow), Shipped: shipped}); err != nil || c.Err() == nil {
		t.Errorf("shipped rules made it a return: %v", err)
	}
}

// fixture is a rules file of the first version, which must stay readable.
const fixture = "testdata/rules-v1.conf"

var fixtureVersions = []string{
	"a 0.0 uint32 1 instant byte; b 0.1 uint64 none instant Kbyte; c 0.1 uint64 none instant Kbyte; gone 0.2 string none discrete none",
	"a 0.0 uint64 2 instant byte; b 0.3 uint64 none instant byte; c 0.3 uint64 none instant byte",
}

func readFixture(t testing.TB) []byte {
	t.Helper()
	text, err := os.ReadFile(fixture)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestRulesFileOfVersion1(t *testing.T) {
	t.Parallel()
	want, latest := readFixture(t), schema(fixtureVersions[1])
	if got := upgradeThrough(t, fixtureVersions...).Rules; !bytes.Equal(got, want) {
		t.Errorf("wrote:\n%s", got)
	}
	edited := append([]byte("\ufeff"), bytes.ReplaceAll(want, []byte("\n"), []byte(" \r\n\r\n "))...)
	for name, in := range map[string]upgrade.Input{
		"as it is":  {Old: latest, Rules: want},
		"edited":    {Old: latest, Rules: edited},
		"CR alone":  {Old: latest, Rules: bytes.ReplaceAll(want, []byte("\n"), []byte("\r"))},
		"reinstall": {Rules: want},
		"shipped":   {Shipped: want},
		"both":      {Old: latest, Rules: want, Shipped: want},
	} {
		in.New = latest
		if c, err := upgrade.Compare(in); err != nil || len(c.Changes) > 0 || !bytes.Equal(c.Rules, want) {
			t.Errorf("%s: got %+v, %v", name, c, err)
		}
	}
	if c, err := upgrade.Compare(upgrade.Input{New: schema("@401;" + fixtureVersions[1]), Shipped: want}); err != nil || ruleLines(c) != "" {
		t.Errorf("rules shipped for another domain gave %+v, %v", c, err)
	}
}

func TestBadInputNamesTheCause(t *testing.T) {
	t.Parallel()
	good := schema(fixtureVersions[1])
	edit := func(old, edited string) []byte { return bytes.Replace(readFixture(t), []byte(old), []byte(edited), 1) }
	for want, in := range map[string]upgrade.Input{
		"version 2":                  {New: good, Rules: edit(`"version":1`, `"version":2`)},
		`line 12: "400.0" is no id`:  {New: good, Rules: edit(`"400.0.0"`, `"400.0"`)},
		"pmdactl did not write them": {New: good, Rules: []byte("metric a.b { type -> U64 }\n")},
		`the id of t.a is "1.1024"`:  {New: good, Old: schema("a 1.1024 string none instant none")},
		`the indom of t.a is "disk"`: {New: schema("a 1.1 string disk instant none")},
	} {
		if _, err := upgrade.Compare(in); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzRulesFile(f *testing.F) {
	f.Add(readFixture(f))
	f.Fuzz(func(t *testing.T, text []byte) {
		in := upgrade.Input{Old: schema(fixtureVersions[0]), New: schema(fixtureVersions[1]), Rules: text}
		c, err := upgrade.Compare(in)
		if err != nil {
			return
		}
		in.Rules = c.Rules
		if _, err := upgrade.Compare(in); err != nil {
			t.Errorf("%v in:\n%s", err, c.Rules)
		}
	})
}
