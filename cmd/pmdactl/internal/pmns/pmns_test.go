package pmns

import (
	"fmt"
	"math/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/quick"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func list(ns []Leaf) string {
	var lines []string
	for _, l := range ns {
		lines = append(lines, l.Name+" "+l.ID())
	}
	return strings.Join(lines, ", ")
}

var goodFiles = []struct{ name, text, want string }{
	{"empty root", "root {\n}\n", ""},
	{"blocks in any order", "a.b { c 1:0:1 }\nroot { z 2:*:* a }\na { b d 1:0:2 }", "z 2:*:*, a.b.c 1:0:1, a.d 1:0:2"},
	{"no root block", "a.b {\n c 1:2:3\n}\n", "a.b.c 1:2:3"},
	{"no root block, child first", "a.b { c 1:0:0 }\na { b }\n", "a.b.c 1:0:0"},
	{"bare entry", "acme 400:*:*\n", "acme 400:*:*"},
	{"comments", "/* one\n two */ a { /* b 1:0:0 */ c/**/1:0:1 } /* end */", "a.c 1:0:1"},
	{"macros", "#define A 7 /* seven */\n#define B A\na { x B:0:0 }\n#undef B\nb { y B:0:1 }", "a.x 7:0:0, b.y 99:0:1"},
	{"conditions", "#ifndef A\n#define A 1\n#else\n#ifdef A\nbad\n#else\nbad\n#endif\n#endif\na A:*:*", "a 1:*:*"},
	{"absent stdpmid", "#include <stdpmid>\na { x A:0:0 }", "a.x 99:0:0"},
	{"CR alone", "#define A 7\ra A:*:*\r", "a 7:*:*"},
	{"in UTF-16", "\xff\xfe" + strings.Join(strings.Split("a {\n x 7:0:0\n}", ""), "\x00") + "\x00", "a.x 7:0:0"},
	{"as Windows saves it", "\ufeff#define A 7 \r\n\r\n  a {  \r\n\tx A:0:0\r\n}", "a.x 7:0:0"},
}

func TestParse(t *testing.T) {
	for _, c := range goodFiles {
		ns, err := Parse("pmns", []byte(c.text), Options{Domain: 99})
		if err != nil {
			t.Errorf("%s: %v", c.name, err)
		} else if got := list(ns); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		"a {\n b 1:0:0\n":             "pmns:1: the block a lacks its }",
		"a {\n b\n}":                  "pmns:2: a.b has neither an id nor a block",
		"a { b 1:0:0 b 1:0:1 }":       "a.b is defined twice",
		"a { b 1:0:0 }\na.b { }":      "pmns:2: a.b has an id",
		"a { }\na { }":                "a second block",
		"a { b 511:0:0 }":             "out of range",
		"a { b 1:0:1024 }":            "out of range",
		"a { b 1:*:0 }":               "neither DOMAIN:CLUSTER:ITEM",
		"a { b ACME:0:0 }":            "no #define gives the domain ACME",
		"a { 9b 1:0:0 }":              `"9b" is not a name`,
		"/* open":                     "lacks its */",
		"#ifdef A":                    "lacks its #endif",
		"#endif":                      "without #ifdef",
		"# a remark":                  "unknown directive",
		`#include "absent"`:           "cannot find",
		"a\x00b\x00":                  "UTF-8",
		strings.Repeat(" ", 16<<20+1): "larger than",
	} {
		if _, err := Parse("pmns", []byte(text), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestInclude(t *testing.T) {
	own, shared := t.TempDir(), t.TempDir()
	for path, text := range map[string]string{
		own + "/root":       "#include <stdpmid>\nroot { a }\n#include \"pmns\"\n",
		own + "/pmns":       "a { x A:0:0 }\n",
		own + "/loop":       "#include \"loop\"\n",
		shared + "/stdpmid": "#define A 12\n",
	} {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if ns, err := Load(own+"/root", Options{IncludeDirs: []string{shared}}); err != nil || list(ns) != "a.x 12:0:0" {
		t.Errorf("got %v, %v", ns, err)
	}
	if _, err := Load(own+"/loop", Options{}); err == nil || !strings.Contains(err.Error(), "include itself") {
		t.Errorf("loop: %v", err)
	}
}

func TestDeleteUndoesAdd(t *testing.T) {
	property := func(seed int64) bool {
		r := rand.New(rand.NewSource(seed))
		var ns []Leaf
		fill := func(domain int) {
			for i := range 20 {
				name := fmt.Sprintf("n%d.n%d.n%d", r.Intn(4), r.Intn(4), r.Intn(4))[:2+3*r.Intn(3)]
				if more := append(ns, Leaf{Name: name, Domain: domain, Item: i}); Check(more) == nil { //nolint:gocritic // a clash must leave ns as it is
					ns = more
				}
			}
		}
		fill(1)
		before := Format(ns)
		fill(2)
		both, err := Parse("root", []byte(Format(ns)), Options{})
		return err == nil && Same(both, ns) && Format(In(both, 1)) == before
	}
	if err := quick.Check(property, &quick.Config{Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func TestPatch(t *testing.T) {
	const original = "/* ours */\nroot {\n  a  /* first */\n}\na { x 1:0:0 }\n"
	few, err := Parse("root", []byte(original), Options{})
	if err != nil {
		t.Fatal(err)
	}
	more := slices.Concat(few, []Leaf{{Name: "b", Domain: 2, Dynamic: true}, {Name: "c.y", Domain: 2}})
	added := Patch("root", original, more, Options{})
	if want := "/* ours */\nroot {\n  a  /* first */\n\tb\t2:*:*\n\tc\n}\na { x 1:0:0 }\n\nc {\n\ty\t2:0:0\n}\n"; added != want {
		t.Errorf("adding gave %q", added)
	}
	if got := Patch("root", added, few, Options{}); got != original {
		t.Errorf("deleting gave %q", got)
	}
	if got := Patch("root", added, nil, Options{}); got != "root {\n}\n" {
		t.Errorf("deleting names that were laid out by hand gave %q", got)
	}
}

// PCP's own merge of the files that it ships is the reference for both reading and layout.
func TestAgreesWithPCP(t *testing.T) {
	tree := pcplab.NewTree(t)
	files, _ := filepath.Glob(filepath.Join(tree.PCP.Get("PCP_VAR_DIR"), "pmns/root_*"))
	if len(files) == 0 {
		t.Fatal("PCP ships no root_* files")
	}
	for _, file := range files {
		merged := tree.Path("tmp", filepath.Base(file))
		tree.Output(t, "pmnsmerge", "-f", file, merged)
		want, err := os.ReadFile(merged)
		if err != nil {
			t.Fatal(err)
		}
		ns, err := Load(file, Options{})
		if err != nil {
			t.Fatal(err)
		}
		if got := Format(ns); got != string(want) {
			t.Errorf("%s: got\n%.400s\nwant\n%.400s", file, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range goodFiles {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "include") {
			return // it would open whatever file the fuzzer names
		}
		ns, err := Parse("pmns", []byte(text), Options{Domain: 99})
		if err != nil {
			return
		}
		again, err := Parse("formatted", []byte(Format(ns)), Options{})
		if err != nil || !Same(again, ns) {
			t.Errorf("%q does not survive formatting: %v", text, err)
		}
	})
}
