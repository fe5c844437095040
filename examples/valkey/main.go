// Valkey serves the statistics of any number of Valkey or Redis servers. It is
// the model for an agent that polls: see docs/polling.md.
//
//	pmdactl run ./examples/valkey
//
// That polls the servers in valkey.conf, with the password in the file password.
package main

import (
	"cmp"
	"context"
	"flag"
	"regexp"
	"strings"

	"github.com/gomodule/redigo/redis"

	"github.com/pmdago/pmda"
)

var interval = flag.Duration("interval", 0, "how often to read each server (default 1s)")

var agent = pmda.Agent{Name: "valkey", Domain: 492, PrivilegedSetup: loadConfig}

func main() { agent.Main(setup) }

func setup(_ context.Context, reg *pmda.Registry) error {
	servers := &pmda.Poller[*info]{
		Prefix:   "valkey",
		InDom:    &pmda.InDom{Name: "valkey.server", Help: "configured servers"},
		Interval: *interval,
		Read:     read,
	}
	if err := servers.SetTargets(targets...); err != nil {
		return err
	}
	return reg.Register(servers)
}

func read(ctx context.Context, target pmda.Target) (*info, error) {
	conn, err := pmda.KeepOpen(ctx, func() (redis.Conn, error) {
		return redis.DialURLContext(ctx, target.Addr, redis.DialPassword(target.Secret))
	})
	if err != nil {
		return nil, err
	}
	text, err := redis.String(redis.DoContext(conn, ctx, "INFO", "all"))
	s := &info{Databases: map[string]*database{}, Commands: map[string]*command{}}
	for _, line := range nested.FindAllStringSubmatch(text, -1) {
		if kind, name, values := line[1], line[2], line[3]; kind == "db" {
			s.Databases[name] = new(database)
			err = cmp.Or(err, decode(values, ",", "=", s.Databases[name]))
		} else {
			s.Commands[name] = new(command)
			err = cmp.Or(err, decode(values, ",", "=", s.Commands[name]))
		}
	}
	return s, cmp.Or(err, decode(text, "\r\n", ":", s))
}

// nested matches the lines that hold a row, such as "db0:keys=7,expires=0".
var nested = regexp.MustCompile(`(?m)^(db|cmdstat_)([^:\s]+):(\w+=\S*)`)

// decode fills in row from a list of keys and values. The server writes -1 for "never".
func decode(text, between, within string, row any) error {
	var pairs []any
	for field := range strings.SplitSeq(text, between) {
		if key, value, ok := strings.Cut(field, within); ok && value != "-1" {
			pairs = append(pairs, []byte(key), []byte(value))
		}
	}
	return redis.ScanStruct(pairs, row)
}
