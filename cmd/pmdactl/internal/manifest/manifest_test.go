package manifest_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// fixture is a manifest of the first format, which must stay readable.
const fixture = "testdata/pmda-v1.yaml"

func write(t testing.TB, path, text string) {
	t.Helper()
	pcplab.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	pcplab.Check(t, os.WriteFile(path, []byte(text), 0o644))
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	pcplab.Check(t, err)
	return string(text)
}

// source makes a folder with a manifest, and with files given as name and text.
func source(t *testing.T, text string, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for file := range slices.Chunk(append(files, manifest.FileName, text), 2) {
		write(t, filepath.Join(dir, file[0]), file[1])
	}
	return dir
}

func find(t *testing.T, dir string) *manifest.Manifest {
	t.Helper()
	m, err := manifest.Find(dir)
	pcplab.Check(t, err)
	return m
}

func TestFixtureAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	text := read(t, fixture)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	pcplab.Check(t, err)
	for _, saved := range []string{text, utf16, "\ufeff\r\n" + strings.ReplaceAll(text, "\n", "  \r\n\r\n"), "---\n" + text + "---\n"} {
		got := find(t, source(t, saved, "acme.conf", ""))
		want := &manifest.Manifest{
			Path: got.Path, Package: "acme-metrics", Version: "1.10", Description: "Queues of the Acme broker", License: "MIT",
			Maintainer: "Acme Operations <ops@example.com>", Homepage: "https://example.com/acme",
			Config: []string{"acme.conf"}, Secrets: []string{"password"}, Args: got.Args, Replace: true,
			Record: manifest.Recording{Choice: recording.Choice{Interval: 10 * time.Second, Subtrees: []recording.Subtree{{Name: "acme.queue"}}}},
		}
		if args := got.ArgsFor("/c"); !reflect.DeepEqual(got, want) || !slices.Equal(args, []string{"-config", "/c/acme.conf", "-port", "7000"}) {
			t.Errorf("%q gave %+v", saved, got)
		}
	}
}

func TestDefaults(t *testing.T) {
	t.Parallel()
	if m := find(t, t.TempDir()); m != nil {
		t.Errorf("an empty folder gave %+v", m)
	}
	for _, dir := range []string{source(t, ""), source(t, "# nothing\n"), source(t, "config:\nversion:\n")} {
		if m := find(t, dir); !reflect.DeepEqual(m, &manifest.Manifest{Path: m.Path}) {
			t.Errorf("got %+v", m)
		}
	}
}

func TestForInstallKeepsEveryArgument(t *testing.T) {
	t.Parallel()
	m := manifest.Manifest{Secrets: []string{"key"}, Args: []string{"", " a ", "x\ny", "<é😀>", "null", `"\`, "\x7f", "a\u0085b", "\ufffe\U000e0001"}, Replace: true}
	got := find(t, source(t, string(m.ForInstall())))
	if m.Path = got.Path; !reflect.DeepEqual(*got, m) {
		t.Errorf("got %+v", got)
	}
}

func TestStarterHoldsWithItsExamplesTurnedOn(t *testing.T) {
	t.Parallel()
	text := regexp.MustCompile(`(?m)^# (\w+: )`).ReplaceAllString(string(manifest.Starter("acme")), "$1")
	if m := find(t, source(t, text, "acme.conf", "")); m.Version != "0.1.0" || len(m.Secrets) != 1 || len(m.Args) != 2 {
		t.Errorf("got %+v", m)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"args: [-skip, !tmp ]":                 "line 2: expected an argument; put it in quotes",
		"args:\n- -colour\n- #fff":             "line 4: expected an argument; put it in quotes",
		"args: [&a b]":                         "line 2: expected an argument; put it in quotes",
		"description: !urgent queues":          "line 2: expected one line of text; put it in quotes",
		"record: {metrics: [acme.debug: off]}": "line 2: this names only what is not recorded",
		"licence: MIT":                         `line 2: there is no key "licence"; the keys are args,`,
		"version: 1\nversion: 2":               "line 3: version is given twice",
		"version: one":                         `line 2: "one" is no version`,
		"format: 2":                            "line 2: it has format 2",
		"package: Acme":                        "line 2: \"Acme\" cannot name a package",
		"maintainer: ops":                      "line 2: \"ops\" is not of the form",
		"homepage: example.com":                "line 2: \"example.com\" is no URL",
		"description: |\n  one\n  two":         "line 2: expected one line",
		"description: a: b":                    "line 2: mapping values",
		"config: acme.conf":                    "line 2: expected a list",
		"config:\n- acme.conf\n- lost":         "line 4: there is no file lost",
		"config: [../acme.conf]":               `line 2: "../acme.conf" is not a path below`,
		"secrets: [/etc/password]":             `line 2: "/etc/password" is not a path below`,
		"config: [link]\nsecrets: [link]":      "line 3: link is named already",
		"secrets: [key]\nconfig: [link]":       "line 3: link and key are one file",
		"config: [link]\nsecrets: [key]":       "line 3: key and link are one file",
		"args: [\"${HOME}\"]":                  "line 2: \"${HOME}\": the only variable",
		"record:\n  metrics: [a: soon]":        `line 3: "soon" is no interval`,
		"record: sometimes":                    "line 2: expected true or false",
		"record:\n  interval: 10":              `line 3: "10" is no interval`,
		"record:\n  metrics: [\"a }\"]":        `line 3: "a }" is not the name`,
		"version: 1\n---\nversion: 2":          "line 3: a manifest is one YAML document",
		"record:\n\tinterval: 1s":              "line 3: found character that cannot start any token; the file has tabs",
		"just words":                           "line 2: expected lines of the form",
		"description: caf\xe9 au lait":         "save it as plain text in UTF-8",
		"# " + strings.Repeat("x", 100_000):    "larger than 64 KiB",
	} {
		dir := source(t, "# The first line.\n"+text+"\n", "acme.conf", "", "key", "")
		pcplab.Check(t, os.Symlink("key", filepath.Join(dir, "link")))
		if _, err := manifest.Find(dir); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), dir) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

// contents returns "name=text" for each file below dir, but for the hidden ones.
func contents(t *testing.T, dir string) string {
	t.Helper()
	var files []string
	pcplab.Check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && name[0] != '.' {
			files = append(files, name+"="+read(t, filepath.Join(dir, name)))
		}
		return err
	}))
	return strings.Join(files, " ")
}

// install carries out the manifest's plan, and checks that a trial run saw the same files.
func install(t *testing.T, m *manifest.Manifest, dir string) (notes []string) {
	t.Helper()
	stage := filepath.Join(t.TempDir(), "stage")
	pcplab.Check(t, m.Stage(stage, dir))
	staged := contents(t, stage)
	var changes edit.List
	notes, err := m.PlanConfig(&changes, dir)
	pcplab.Check(t, errors.Join(err, changes.Apply()))
	more, err := m.SecureSecrets(dir)
	pcplab.Check(t, err)
	if _, err := os.Stat(dir); err == nil && contents(t, dir) != staged {
		t.Errorf("the trial had %s, and the host has %s", staged, contents(t, dir))
	}
	return append(notes, more...)
}

func TestEditedConfigurationIsKept(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "acme")
	version := func(text string, names ...string) *manifest.Manifest {
		var files []string
		for _, name := range names {
			files = append(files, name, text)
		}
		return find(t, source(t, "config: ["+strings.Join(names, ",")+"]", files...))
	}
	expect := func(want string) {
		t.Helper()
		if got := contents(t, dir); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
	install(t, version("1", "d/plain"), dir)
	install(t, new(manifest.Manifest), dir)
	if _, err := os.Stat(dir); err == nil {
		t.Errorf("a removal left %s", dir)
	}

	write(t, filepath.Join(dir, "before"), "mine")
	install(t, version("1", "before", "d/plain", "deleted", "dropped", "edited"), dir)
	write(t, filepath.Join(dir, "edited"), "mine")
	pcplab.Check(t, os.Remove(filepath.Join(dir, "deleted")))
	for _, text := range []string{"2", "3"} {
		notes := install(t, version(text, "before", "d/plain", "deleted", "edited", "new"), dir)
		expect("before=mine d/plain=" + text + " edited=mine new=" + text)
		if len(notes) != 3 || read(t, filepath.Join(dir, ".shipped/edited")) != text {
			t.Errorf("got the notes %q", notes)
		}
	}
	install(t, new(manifest.Manifest), dir)
	expect("before=mine edited=mine")
}

func TestOnlyTheOwnerReadsSecrets(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "loose"), "host")
	m := find(t, source(t, "secrets: [absent, d/beside, loose]", "d/beside", "source", "loose", "source"))
	notes := install(t, m, dir)
	if got := contents(t, dir); got != "absent= d/beside=source loose=host" || len(notes) != 3 {
		t.Errorf("got %s, and the notes %q", got, notes)
	}
	for _, name := range m.Secrets {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s: got %v, %v", name, info.Mode(), err)
		}
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(read(f, fixture))
	f.Add("a: &a [*a]\nrecord: *a")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := manifest.Find(source(t, text, "acme.conf", ""))
		if err == nil && slices.ContainsFunc(slices.Concat(m.Config, m.Secrets), func(name string) bool { return !filepath.IsLocal(name) }) {
			t.Errorf("accepted %+v", m)
		}
	})
}
