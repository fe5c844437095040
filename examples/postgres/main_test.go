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
	targets, *configFile, *passwordFile = nil, filepath.Join(dir, "postgres.yaml"), filepath.Join(dir, "password")
	pcplab.Check(t, os.WriteFile(*configFile, []byte(config), 0o600))
	pcplab.Check(t, os.WriteFile(*passwordFile, []byte(password), 0o600))
}

func TestSchema(t *testing.T) {
	shipped, err := os.ReadFile("postgres.yaml")
	pcplab.Check(t, err)
	configure(t, string(shipped), "")
	srv := pmdatest.Start(t, agent, setup)
	srv.CheckSchema("testdata/schema.json")
	srv.Check()
}

func TestConfig(t *testing.T) {
	const want = `[{a postgres://h pw } {b postgres://i pw ^x}] <nil>`
	for text, want := range map[string]string{
		"b:\n  url: postgres://i\n  tables: ^x\na:\n  url: postgres://h\n":                              want,
		"\uFEFF# servers\r\n\r\na: {url: 'postgres://h'}  \r\nb:\r\n url: postgres://i\r\n tables: ^x ": want,
		"":                              "[] <nil>",
		"a:\n  uri: postgres://h":       "line 2: field uri not found",
		"a: {}\na: {}":                  `line 2: mapping key "a" already defined`,
		"a: postgres://u:hunter2@h/one": "line 1: cannot unmarshal",
	} {
		configure(t, text, "\uFEFFpw\r\n")
		err := loadConfig(t.Context())
		var listed []string
		for _, target := range targets {
			listed = append(listed, fmt.Sprintf("{%s %s %s %s}", target.Name, target.Addr, target.Secret, tables.Get(target)))
		}
		if got := fmt.Sprint(listed, err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
