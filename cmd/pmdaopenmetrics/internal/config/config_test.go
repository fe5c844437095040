package config

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

func parse(content string) (*Source, error) {
	s := &Source{Header: http.Header{}, Limits: DefaultLimits()}
	return s, s.parse([]byte(content), "/etc/om")
}

const fullFile = `# The shop.
https://shop.example:9100/metrics?module=a
HEADER: Authorization: Bearer a:b  c
FILTER: INCLUDE METRIC keep:e
FILTER: EXCLUDE METRIC keep|go_
FILTER: OPTIONAL LABEL pod$
FILTER: EXCLUDE LABEL (?!code)
METADATA: disk_.* u64 PM_INDOM_NULL counter Kbyte / sec
TIMEOUT: 0.5
MAXAGE: 1m
MAXSIZE: 2 MiB
MAXSERIES: 70
CAFILE: ca.pem
CERTFILE: /tls/me.pem
SERVERNAME: shop
`

func describe(s *Source) string {
	out := fmt.Sprintf("%v %q %v %v %v", s.URL, s.Header, s.TLS, s.Limits, s.Warnings)
	for _, name := range []string{"keep:e", "keep:f", "cargo_go_", "pod", "code", "disk_read"} {
		metric, _ := s.Rules.Metric(name)
		label, _ := s.Rules.Label(name)
		desc, _ := s.Rules.Metadata(name)
		out += fmt.Sprintf(" %s=%d%d", name, metric, label)
		if desc.Explicit {
			out += fmt.Sprint(desc)
		}
	}
	return out
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const want = `https://shop.example:9100/metrics?module=a map["Authorization":["Bearer a:b  c"]] ` +
		`{/etc/om/ca.pem /tls/me.pem  shop} {500ms 1m0s 2MiB 70} [] ` +
		`keep:e=01 keep:f=11 cargo_go_=01 pod=02 code=00 disk_read=01{uint64 counter Kbyte / sec true true}`
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+fullFile)))
	for name, content := range map[string]string{
		"clean":        fullFile,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(fullFile, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(fullFile, "\n", "\r"),
		"UTF-16":       string(wide),
		"spaces":       strings.ReplaceAll(fullFile, "\n", " \u00a0\n\n\t "),
		"loose":        strings.NewReplacer("FILTER: EXCLUDE METRIC", "filter :exclude\tmetric ", "u64 ", "u64   ", "=a\n", "=a # prod\n").Replace(fullFile),
		"comments":     strings.NewReplacer("b  c\n", "b  c\n", "$\n", "$\u00a0#(\n", "\n", "\t # why: not\n").Replace(fullFile),
		"no last LF":   strings.TrimSpace(fullFile),
	} {
		if s, err := parse(content); err != nil || describe(s) != want {
			t.Errorf("%s: %v\n got %s\nwant %s", name, err, describe(s), want)
		}
	}
}

func TestAHeaderHasNoComment(t *testing.T) {
	if s, err := parse("file:///x\nHEADER: X-Key: a #b"); err != nil || s.Header.Get("X-Key") != "a #b" {
		t.Errorf("got %q and %v", s.Header, err)
	}
}

func TestBadLinesAreNamedButNotQuoted(t *testing.T) {
	const url = "http://shop.example/\n"
	for content, want := range map[string]string{
		"":                                        "no line starts with http://",
		"shop.example/SECRET":                     "no line starts with http://",
		"http://me:SECRET/x@shop.example/":        "line 1: invalid URL",
		"http://me:123/SECRET@shop.example/":      "line 1: the URL has @ after its host",
		"file://SECRET":                           "line 1: a file URL needs an absolute path",
		url + "HEADER: Bearer SECRET":             "line 2: HEADER: want a name",
		url + "HEADER: A: SECRET\x01":             "line 2: it has a control character",
		url + "FILTER: EXCLUDE LABEL SECRET\x00":  "line 2: it has a control character",
		url + "FILTER: EXCLUDE METRIC (SECRET":    "line 2: FILTER: invalid pattern: missing closing )",
		url + "FILTER: DROP METRIC SECRET":        "line 2: FILTER: want INCLUDE, EXCLUDE or OPTIONAL",
		url + "METADATA: SECRET u64":              "line 2: METADATA: want a pattern",
		url + "\nTIMEOUT: 1,5":                    "line 3: TIMEOUT: want seconds",
		url + "TIMEOUT: 0":                        "line 2: TIMEOUT: the timeout must be more than 0",
		url + "MAXSIZE: 2GiB":                     "line 2: MAXSIZE: want a whole number",
		url + "MAXSERIES: 1.000":                  "line 2: MAXSERIES: want a positive whole number",
		url + "KEYFILE: key.pem":                  "KEYFILE needs a CERTFILE",
		url + "Authorization: SECRET":             "warning: line 2: ignored",
		url + "http://SECRET@other.example/":      "warning: line 2: ignored: a source has only one URL",
		url + "METADATA: a u64 - counter SECRETs": "warning: line 2: METADATA: unknown units",
	} {
		s, err := parse(content)
		if err == nil {
			err = fmt.Errorf("warning: %w", errors.Join(s.Warnings...))
		}
		if got := err.Error(); !strings.HasPrefix(got, want) || strings.Contains(got, "SECRET") {
			t.Errorf("%q gives %q, want %q", content, got, want)
		}
	}
}

func TestPatternsThatCannotMatch(t *testing.T) {
	for line, want := range map[string]error{
		"FILTER: EXCLUDE METRIC go_ process_":     errNeverMatches,
		"FILTER: EXCLUDE METRIC go_,process_":     errNeverMatches,
		`FILTER: EXCLUDE METRIC "go_"`:            errNeverMatches,
		`FILTER: EXCLUDE METRIC up{job="a"}`:      errNeverMatches,
		"FILTER: EXCLUDE LABEL pod=web":           errNeverMatches,
		"METADATA: disk-read u64 - counter Kbyte": errNeverMatches,

		"FILTER: EXCLUDE METRIC":                nil,
		"FILTER: EXCLUDE METRIC ^(?i)GO_.*$":    nil,
		"FILTER: EXCLUDE METRIC a b|größe":      nil,
		`FILTER: EXCLUDE METRIC \s*job:\w+\.p9`: nil,
		"FILTER: EXCLUDE LABEL k8s-app$":        nil,
	} {
		s, err := parse("file:///x\n" + line)
		if got := errors.Join(s.Warnings...); err != nil || (got == nil) != (want == nil) || want != nil && !strings.HasSuffix(got.Error(), want.Error()) {
			t.Errorf("%s: got the error %v and the warning %v, want the warning %v", line, err, got, want)
		}
	}
}

func TestOptionalMetricIsExcluded(t *testing.T) {
	s, err := parse("file:///x\nFILTER: OPTIONAL METRIC go_")
	if action, _ := s.Rules.Metric("go_threads"); err != nil || action != Exclude || len(s.Warnings) != 1 {
		t.Errorf("got the action %v, the warnings %v and the error %v", action, s.Warnings, err)
	}
}

func TestScriptsOwnSettingsAreLeftAlone(t *testing.T) {
	const ignored = "2s [job.conf: ignored, as it seems to be the script's own file"
	for content, want := range map[string]string{
		"host: db\ntimeout: 1ms\nheader: on\n": ignored,
		"timeout: never\n":                     ignored,
		"HOST: db\nTIMEOUT: none\n":            ignored,
		"[main]\nfilter: *.log\n":              ignored,
		"http://db.example/\n":                 ignored,
		"\x00\x01":                             ignored,
		strings.Repeat("x", maxFileSize+1):     ignored,

		"timeout: 9\n":                              "9s [] <nil>",
		"TIMEOUT: 9\nMAXAEG: 1\n":                   "9s [line 2: ignored",
		"filter: exclude metric a\ntimeout: 9\nx\n": "9s [line 3: ignored",
		"TIMEOUT: soon\n":                           "2s [] job.conf: line 1: TIMEOUT: want seconds",
	} {
		dir := t.TempDir()
		if err := errors.Join(os.WriteFile(dir+"/job.sh", nil, 0o755), os.WriteFile(dir+"/job.conf", []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
		s, err := Load(Scan(dir).Entries[0], DefaultLimits())
		if got := fmt.Sprint(s.Limits.Timeout, s.Warnings, err); !strings.HasPrefix(got, want) || want == ignored && err != nil {
			t.Errorf("%.40q gives %s, want %s", content, got, want)
		}
	}
}

func TestEndlessPattern(t *testing.T) {
	t.Parallel()
	s, _ := parse("file:///x\nFILTER: EXCLUDE METRIC (?=a)(a+)+$")
	if _, err := s.Rules.Metric(strings.Repeat("a", 60) + "b"); !errors.Is(err, ErrSlowPattern) {
		t.Errorf("got %v", err)
	}
}

func TestScan(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string, mode os.FileMode) {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), mode)); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range strings.Fields(`my-app.url a-b.url a_b.url sub.url sub/web.01.url .hidden.url .git/x.url
		README old.url.bak control.url control/x.url 1st.url`) {
		write(name, "file:///x", 0o644)
	}
	write("copied.URL", "file:///x", 0o755)
	write("sub/sc.sh", "#!/bin/sh", 0o755)
	write("sub/sc.conf", "TIMEOUT: 9", 0o755)
	write("huge.url", strings.Repeat("#", maxFileSize+1), 0o644)
	if err := errors.Join(os.Symlink("sub.url", dir+"/link.url"), os.Symlink("nothing", dir+"/broken.url")); err != nil {
		t.Fatal(err)
	}

	listing := Scan(dir + "/")
	entries, skipped := listing.Entries, listing.Skipped
	if listing.Unseen != nil {
		t.Errorf("the scan could not look at %q", listing.Unseen)
	}
	var got []string
	for _, e := range entries {
		if s, err := Load(e, DefaultLimits()); err != nil {
			got = append(got, fmt.Sprint(e.Name, ": ", err))
		} else {
			got = append(got, fmt.Sprintf("%s %v %v", e.Name, e.Script, s.Limits.Timeout))
		}
	}
	want := []string{
		"a_b false 2s", "copied false 2s", "huge: the file is larger than 1MiB", "link false 2s", "my_app false 2s",
		"sub false 2s", "sub.sc true 9s", "sub.web.01 false 2s",
	}
	if !slices.Equal(got, want) {
		t.Errorf("sources are %q, want %q", got, want)
	}
	got = nil
	for _, err := range skipped {
		path, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), dir+"/"), ":")
		got = append(got, path)
	}
	if want := []string{"1st.url", "README", "broken.url", "control/x.url", "control.url", "old.url.bak", "a-b.url"}; !slices.Equal(got, want) {
		t.Errorf("skipped %v, want %q", skipped, want)
	}

	if !slices.Equal(Scan(dir).Entries, entries) {
		t.Error("the entries changed though no file did")
	}
	write("sub/sc.conf", "TIMEOUT: 10", 0o755)
	if slices.Equal(Scan(dir).Entries, entries) {
		t.Error("the entries are the same though a script's settings changed")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(fullFile)
	f.Add("\xff\xfeh\x00t")
	f.Fuzz(func(t *testing.T, content string) {
		s, err := parse(content)
		if err == nil && ((s.URL == nil) == (s.File == "") || s.Limits.Timeout <= 0 || s.Limits.MaxSize <= 0) {
			t.Errorf("accepted as %s", describe(s))
		}
	})
}
