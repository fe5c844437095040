package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pmdatest"
)

// configure sets the flags, so its callers cannot run in parallel.
func configure(t *testing.T, config, password string) {
	t.Helper()
	dir := t.TempDir()
	*configFile, *passwordFile = filepath.Join(dir, "valkey.conf"), filepath.Join(dir, "password")
	pcplab.Check(t, os.WriteFile(*configFile, []byte(config), 0o600))
	pcplab.Check(t, os.WriteFile(*passwordFile, []byte(password), 0o600))
}

func TestKeys(t *testing.T) {
	cache := startServer(t, pcplab.NewTree(t), pcplab.Port(t))
	configure(t, "cache "+cache.url(""), password)
	srv := pmdatest.Start(t, agent, setup)
	c := srv.Client()

	cache.set(t, 0, "a", "b")
	srv.Poll()
	if got := pmdatest.FetchInstances[uint64](c, "valkey.database.keys")["cache::0"]; got != 2 {
		t.Errorf("keys = %d, want 2", got)
	}
	srv.CheckSchema("testdata/schema.json")
	srv.Check()
}

func TestConfig(t *testing.T) {
	const want = `[{a redis://h:1 pw} {b rediss://u:x#y@h pw}]`
	for text, want := range map[string]string{
		"a redis://h:1\nb rediss://u:x#y@h\n":                                  want,
		"# old\ra redis://h:1\rb rediss://u:x#y@h\r":                           want,
		"\uFEFF# servers\r\n\r\n  a\tredis://h:1  # old\r\nb rediss://u:x#y@h": want,
		"\xff\xfea\x00 \x00r\x00:\x00/\x00/\x00h\x00":                          "[{a r://h pw}]",
		"\nredis://:hunter2@h":                                                 "valkey.conf:2: want a name and a URL",
		"redis://h hunter2":                                                    "valkey.conf:1: want a name and a URL",
		"a redis://h hunter2":                                                  "valkey.conf:1: want a name and a URL",
	} {
		configure(t, text, "\uFEFFpw\r\n")
		err := loadConfig(t.Context())
		var listed []string
		for _, target := range targets {
			listed = append(listed, fmt.Sprintf("{%s %s %s}", target.Name, target.Addr, target.Secret))
		}
		if got := fmt.Sprint(listed, err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
