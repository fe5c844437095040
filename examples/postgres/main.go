// Postgres serves the statistics of PostgreSQL servers, from release 14 on. See docs/databases.md.
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/georgysavva/scany/v2/dbscan"
	"github.com/georgysavva/scany/v2/pgxscan"
	"github.com/jackc/pgx/v5"
	"go.yaml.in/yaml/v3"

	"github.com/pmdago/pmda"
)

var (
	agent        = pmda.Agent{Name: "postgres", Domain: 495, PrivilegedSetup: loadConfig}
	configFile   = flag.String("config", "postgres.yaml", "the `file` that lists the servers")
	passwordFile = flag.String("password-file", os.DevNull, "the `file` with the servers' password")
	targets      []pmda.Target
	tables       pmda.TargetSetting[string]
	lenient, _   = pgxscan.NewDBScanAPI(dbscan.WithAllowUnknownColumns(true))
	scan, _      = pgxscan.NewAPI(lenient) // fills each field from the column of its name
)

func main() { agent.Main(setup) }

func setup(_ context.Context, reg *pmda.Registry) error {
	servers := &pmda.Poller[*server]{Prefix: "postgres", InDom: &pmda.InDom{Name: "postgres.server"}, Read: read}
	return cmp.Or(servers.SetTargets(targets...), reg.Register(servers))
}

func loadConfig(context.Context) error {
	var servers map[string]struct{ URL, Tables string }
	config, configErr := os.ReadFile(*configFile)
	password, passwordErr := os.ReadFile(*passwordFile)
	decoder := yaml.NewDecoder(bytes.NewReader(config))
	decoder.KnownFields(true)
	if err := cmp.Or(configErr, passwordErr, decoder.Decode(&servers)); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("loading %s: %w", *configFile, err)
	}
	os.Unsetenv("PGPASSWORD") // The driver would take it in place of the file's.
	secret := strings.Trim(string(password), "\uFEFF \t\r\n")
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		targets = append(targets, tables.With(pmda.Target{Name: name, Addr: servers[name].URL, Secret: secret}, servers[name].Tables))
	}
	return nil
}

func read(ctx context.Context, target pmda.Target) (*server, error) {
	conn, err := pmda.KeepOpen(ctx, func() (*pgx.Conn, error) {
		config, err := pgx.ParseConfig(target.Addr)
		if err != nil {
			return nil, err
		}
		config.Password = cmp.Or(config.Password, target.Secret)
		return pgx.ConnectConfig(ctx, config)
	})
	if err != nil {
		return nil, err
	}
	s := new(server)
	sizes, err := pmda.KeepFor(ctx, "sizes", time.Minute, func() (sizes struct{ Databases, Tables map[uint32]*int64 }, err error) {
		return sizes, scan.Get(ctx, conn, &sizes, sizeQuery, tables.Get(target))
	})
	err = cmp.Or(err,
		scan.Get(ctx, conn, s, serverQuery),
		scan.Get(ctx, conn, &s.WAL, walQuery),
		scan.Select(ctx, conn, &s.Databases, databaseQuery),
		scan.Select(ctx, conn, &s.Tables, tableQuery, tables.Get(target)),
		scan.Select(ctx, conn, &s.Replicas, replicaQuery),
		scan.Select(ctx, conn, &s.Slots, slotQuery))
	for i, d := range s.Databases {
		s.Databases[i].Size = sizes.Databases[d.Datid]
	}
	for i, t := range s.Tables {
		s.Tables[i].Size = sizes.Tables[t.Relid]
	}
	return s, err
}
