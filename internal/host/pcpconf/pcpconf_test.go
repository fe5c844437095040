package pcpconf

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const sample = "# settings\nPCP_USER=monitor\n\nPCP_AWK_PROG=\"/usr/bin/awk --posix\"\nPCP_VAR_DIR=/srv/pcp\n"

var sampleValues = map[string]string{"PCP_USER": "monitor", "PCP_AWK_PROG": "/usr/bin/awk --posix", "PCP_VAR_DIR": "/srv/pcp"}

func clearEnv(t *testing.T) {
	t.Helper()
	for _, name := range []string{"PCP_CONF", "PCP_DIR", "PCP_USER", "PCP_VAR_DIR", "PCP_LOG_DIR"} {
		t.Setenv(name, "")
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestPrecedence(t *testing.T) {
	clearEnv(t)
	prefix := t.TempDir()
	write(t, prefix+"/etc/pcp.conf", sample)
	expect := func(name, want string) {
		t.Helper()
		c, err := Load()
		if got := c.Get(name); got != want || err != nil {
			t.Errorf("%s = %q, %v; want %q", name, got, err, want)
		}
	}
	t.Setenv("PCP_DIR", prefix)
	expect("PCP_USER", "monitor")
	expect("PCP_LOG_DIR", prefix+"/var/log/pcp")
	expect("PCP_UNHEARD_OF", "")
	t.Setenv("PCP_CONF", write(t, prefix+"/other.conf", "PCP_USER=other"))
	expect("PCP_USER", "other")
	t.Setenv("PCP_USER", "from-env")
	expect("PCP_USER", "from-env")
}

func TestNoPCP(t *testing.T) {
	clearEnv(t)
	if _, err := os.Stat("/etc/pcp.conf"); err == nil {
		t.Skip("PCP is installed")
	}
	c, err := Load()
	if err != nil || c.Path() != "" || c.Get("PCP_VAR_DIR") != "/var/lib/pcp" || c.Get("PCP_USER") != "pcp" {
		t.Errorf("Load() = %+v, %v; want the usual settings", c, err)
	}
}

func TestBadFilesLeaveAUsableConfig(t *testing.T) {
	clearEnv(t)
	dir := t.TempDir()
	for _, tt := range []struct{ path, wantErr, wantUser string }{
		{dir + "/absent", "absent: no such file", "pcp"},
		{dir, "is a directory", "pcp"},
		{write(t, dir+"/huge", strings.Repeat("#", maxFileSize+1)), "larger than 1048576 bytes", "pcp"},
		{write(t, dir+"/words", "\njust words\nPCP_USER=me"), `line 2: "just words" is not of the form NAME=VALUE`, "me"},
		{write(t, dir+"/quote", "PCP_USER=\"me"), "line 1: PCP_USER: the value does not end with the quote", "pcp"},
	} {
		t.Setenv("PCP_CONF", tt.path)
		c, err := Load()
		if err == nil || !strings.Contains(err.Error(), tt.wantErr) || c.Get("PCP_USER") != tt.wantUser {
			t.Errorf("%s: user %q, error %v; want %q, %q", tt.path, c.Get("PCP_USER"), err, tt.wantUser, tt.wantErr)
		}
	}
	t.Setenv("PCP_CONF", "")
	t.Setenv("PCP_DIR", dir)
	if _, err := Load(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("PCP_DIR without pcp.conf: %v", err)
	}
}

// PCP cannot read such a file either, so the host has no settings to agree with.
func TestUTF16IsRefused(t *testing.T) {
	wide := "\xff\xfe" + strings.Join(strings.Split(sample, ""), "\x00") + "\x00"
	if got, err := parse([]byte(wide)); err == nil || len(got) > 0 {
		t.Errorf("%q, %v", got, err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, text := range map[string]string{
		"clean":    sample,
		"CRLF":     strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR":       strings.ReplaceAll(sample, "\n", "\r"),
		"BOM":      "\ufeff" + sample,
		"unended":  strings.TrimSpace(sample),
		"spaces":   strings.NewReplacer("=", " = ", "\n", " \t\n  ").Replace(sample),
		"comments": strings.ReplaceAll(sample, "\n", " # it's \"so\"\n"),
		"export":   strings.ReplaceAll(sample, "PCP_", "export PCP_"),
		"quotes":   strings.ReplaceAll(sample, `"`, "'"),
		"repeated": "PCP_USER=first\n" + sample,
	} {
		if got, err := parse([]byte(text)); err != nil || !maps.Equal(got, sampleValues) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

// FuzzParse checks that whatever is read can be written and read again.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{sample, "A='x' # y", "A=b#c", "\xff\xfeA", "=", "A=\""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		values, _ := parse(data)
		for name, value := range values {
			if strings.Contains(value, `"`) {
				continue
			}
			again, err := parse([]byte(name + `="` + value + `"`))
			if err != nil || len(again) != 1 || again[name] != value {
				t.Errorf("%s=%q came back as %q, %v", name, value, again, err)
			}
		}
	})
}
