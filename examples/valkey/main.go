// Valkey serves the statistics of any number of Valkey or Redis servers. It is
// the model for an agent that polls: see docs/polling.md.
//
//	pmdactl run ./examples/valkey
//
// That polls the servers in valkey.conf, with the password in the file password.
package main

import (
	"context"
	"flag"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gomodule/redigo/redis"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

var interval = flag.Duration("interval", 0, "how often to read each server (default 1s)")

var agent = pmda.Agent{Name: "valkey", Domain: 492, PrivilegedSetup: loadConfig}

func main() { agent.Main(setup) }

func setup(_ context.Context, reg *pmda.Registry) error {
	servers := &pmda.Poller[info]{
		InDom:        &pmda.InDom{Name: "valkey.server", Help: "configured servers"},
		HealthPrefix: "valkey.poll",
		Interval:     *interval,
		Read:         read,
		Columns:      serverColumns,
	}
	if err := servers.SetTargets(targets...); err != nil {
		return err
	}
	return reg.Register(servers,
		section(servers, "database", `^db(\d+)$`, databaseColumns),
		section(servers, "command", `^cmdstat_(.+)$`, commandColumns))
}

// An info holds the fields of a server's answer to INFO, or of one line of it.
type info map[string]string

func read(ctx context.Context, server pmda.Target) (info, error) {
	conn, err := pmda.KeepOpen(ctx, func() (redis.Conn, error) {
		return redis.DialURLContext(ctx, server.Addr, redis.DialPassword(server.Secret))
	})
	if err != nil {
		return nil, err
	}
	text, err := redis.String(redis.DoContext(conn, ctx, "INFO", "all"))
	return parse(text, "\r\n", ":"), err
}

func parse(text, between, within string) info {
	fields := info{}
	for field := range strings.SplitSeq(text, between) {
		if key, value, ok := strings.Cut(field, within); ok {
			fields[key] = value
		}
	}
	return fields
}

// section is a table of the lines whose keys match pattern, such as "db0:keys=7,expires=0".
func section(servers *pmda.Poller[info], kind, pattern string, columns []pmda.Column[info]) pmda.Source {
	keys := regexp.MustCompile(pattern)
	return &pmda.Table[info]{
		InDom: &pmda.InDom{Name: "valkey." + kind, Help: "each " + kind + " in use on each server"},
		Collect: func(ctx context.Context, rows *pmda.Rows[info]) error {
			for server, reading := range servers.Readings(ctx) {
				for _, key := range slices.Sorted(maps.Keys(reading)) {
					if match := keys.FindStringSubmatch(key); match != nil {
						rows.LabelNext(pcp.NewLabel("server", server), pcp.NewLabel(kind, match[1])).
							Add(pcp.InstanceName(server, match[1]), parse(reading[key], ",", "="))
					}
				}
			}
			return nil
		},
		Columns: columns,
	}
}
