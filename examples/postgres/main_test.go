package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pmdago/pmda"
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

// A connection of pgx must not be closed while a query runs, which the race detector would see.
func TestConnectionOutlastsItsQuery(t *testing.T) {
	newTree := pcplab.NewTree
	if os.Geteuid() == 0 {
		newTree = pcplab.NewUnprivilegedTree
	}
	server := pcplab.NewPostgres(t, newTree(t), "primary", password)
	server.Init(t)
	server.Start(t)
	server.Psql(t, "postgres", "create user pcp password '"+password+"' in role pg_monitor")
	target := pmda.Target{Name: "main", Addr: "postgres://pcp@127.0.0.1:" + server.Port + "/postgres", Secret: password}

	for cause, end := range map[string]func(*pmda.Registry, *pmda.Poller[int]){
		"timeout":    func(*pmda.Registry, *pmda.Poller[int]) {},
		"removal":    func(_ *pmda.Registry, p *pmda.Poller[int]) { pcplab.Check(t, p.SetTargets()) },
		"unregister": func(reg *pmda.Registry, p *pmda.Poller[int]) { reg.Unregister(p) },
	} {
		var used atomic.Pointer[pgx.Conn]
		poller := &pmda.Poller[int]{InDom: &pmda.InDom{Name: "postgres.server"}, HealthPrefix: "postgres.poll", OnDemand: true, Timeout: 2 * time.Second}
		poller.Read = func(ctx context.Context, target pmda.Target) (int, error) {
			if _, err := read(ctx, target); err != nil {
				return 0, err
			}
			conn, _ := pmda.KeepOpen(ctx, func() (*pgx.Conn, error) { panic("read has opened it") })
			used.Store(conn)
			_, err := conn.Exec(ctx, "select pg_sleep(60)")
			return 0, err
		}
		reg := new(pmda.Registry)
		pcplab.Check(t, errors.Join(poller.SetTargets(target), reg.Register(poller)))
		srv := pmdatest.StartHandler(t, pmda.Agent{Name: "postgres", Domain: agent.Domain, Timeout: 200 * time.Millisecond}, reg)
		pcplab.Eventually(t, func() error {
			if used.Load() == nil {
				return fmt.Errorf("no query has begun: %w\n%s", srv.Client().FetchError("postgres.poll.up"), srv.Log())
			}
			return nil
		})
		end(reg, poller)
		select {
		case <-used.Load().PgConn().CleanupDone():
		case <-time.After(pcplab.Timeout):
			t.Errorf("the connection is still open after its %s", cause)
		}
	}
}
