package pmcdconf

import (
	"math/rand"
	"reflect"
	"strings"
	"testing"
	"testing/quick"
)

const (
	rootLine = "root\t1\tpipe\tbinary\t\t/p/pmdaroot"
	newLine  = "acme\t400\tpipe\tbinary\t/p/pmdaacme -d 400"
)

// In each file, @ stands for the bytes that adding acme must insert.
var files = []struct{ text, inserted string }{
	{"@", newLine + "\n"},
	{"# agents\n" + rootLine + "  # first\n@\n# who may store\n[access]\ndisallow \".*\" : store;\n", newLine + "\n"},
	{rootLine + "@", "\n" + newLine},
	{"# only a comment@", "\n" + newLine},
	{"\ufeff# agents\r\n" + rootLine + "\r\n@ [ access ]\r\n", newLine + "\r\n"},
	{"a 3 pipe binary /p/a \\\n  -d 3\n@# acme 400 pipe binary /old\n", newLine + "\n"},
	{"# hidden \\\nacme 9 pipe binary /p/x\n@[access]\n", newLine + "\n"},
}

func mustParse(t *testing.T, text string) *File {
	t.Helper()
	f, err := Parse("pmcd.conf", text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestSetAddsOnlyOneLine(t *testing.T) {
	for _, c := range files {
		got, err := mustParse(t, strings.Replace(c.text, "@", "", 1)).With("acme", newLine)
		if want := strings.Replace(c.text, "@", c.inserted, 1); err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestSetReplacesInPlace(t *testing.T) {
	const old = "  acme 400 PIPE binary notready \\\n python3 x.py # ours "
	f := mustParse(t, "# top\n"+old+"\r\n"+rootLine)
	got, err := f.With("acme", newLine)
	if want := "# top\n" + newLine + "\r\n" + rootLine; err != nil || got != want || f.Line("acme") != old {
		t.Errorf("got %q, %v, from %q", got, err, f.Line("acme"))
	}
}

func TestEntries(t *testing.T) {
	got := mustParse(t, `pmcd 2 DSO pmcd_init /p/pmcd.so
a 3 pipe binary NotReady "/p q/a" x\#y \"z#comment
b 4 socket unix /run/b.sock
c 5 Socket INET 4000 /p/c -i 4000
[access]
allow "local:*" : all;`).Entries()
	want := []Entry{
		{Name: "pmcd", Domain: 2, Kind: DSO, Command: []string{"pmcd_init", "/p/pmcd.so"}},
		{Name: "a", Domain: 3, Kind: Pipe, NotReady: true, Command: []string{"/p q/a", "x#y", `"z`}},
		{Name: "b", Domain: 4, Kind: Unix, Addr: "/run/b.sock", Command: []string{}},
		{Name: "c", Domain: 5, Kind: Inet, Addr: "4000", Command: []string{"/p/c", "-i", "4000"}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		"\n\na 1 pipe":              "pmcd.conf:3: expected NAME DOMAIN",
		"# a\rb 1 pipe binary /b\r": "CR alone",
		"a x pipe binary /a":        `"x" is not a domain`,
		"a 1 tube binary /a":        `not "tube"`,
		"a 1 socket udp 9":          `not "udp"`,
		`a 1 pipe binary "/a b`:     "quote is not closed",
		"\xff\xfe#\x00":             "UTF-8",
	} {
		if _, err := Parse("pmcd.conf", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestLineKeepsWordsOrRefuses(t *testing.T) {
	property := func(picks []uint8) bool {
		const alphabet = "ab #\"\\\n$'é"
		var word []byte
		for _, pick := range picks[:min(4, len(picks))] {
			word = append(word, alphabet[int(pick)%len(alphabet)])
		}
		e := Entry{Name: "a", Domain: 9, Kind: Unix, Addr: string(word), Command: []string{"/a", string(word)}}
		line, err := e.Line()
		if err != nil {
			return !Plain(string(word))
		}
		return reflect.DeepEqual(mustParse(t, line).Entries(), []Entry{e})
	}
	if err := quick.Check(property, &quick.Config{MaxCount: 1000, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func FuzzDeleteUndoesSet(f *testing.F) {
	for _, c := range files {
		f.Add(strings.Replace(c.text, "@", "", 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		before, err := Parse("pmcd.conf", text)
		if err != nil || before.Line("acme") != "" {
			return
		}
		with, err := before.With("acme", newLine)
		if err != nil {
			if !strings.Contains(text, `\`) {
				t.Fatalf("%q: %v", text, err)
			}
			return
		}
		if n := len(mustParse(t, with).Entries()); n != len(before.Entries())+1 {
			t.Errorf("%q has %d entries", with, n)
		}
		if after := mustParse(t, with).Without("acme"); after != text {
			t.Errorf("%q became %q", text, after)
		}
	})
}
