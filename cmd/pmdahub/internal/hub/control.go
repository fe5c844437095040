package hub

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
)

// The hub's own ids are pinned below those that the table hands out.
const (
	controlCluster = 0
	controlSerial  = 0
	infoSerial     = 1
)

// recordable returns the only subtrees that may be recorded.
func (c *Command) recordable() []string {
	subtrees := []string{c.options.Root + "." + publish.Control}
	for _, name := range c.record {
		subtrees = append(subtrees, c.options.Root+"."+name)
	}
	return subtrees
}

func (c *Command) controlMetrics() []pmda.Source {
	prefix := c.options.Root + "." + publish.Control
	metric := func(item int, name string, sem pcp.Sem, units pcp.Units, help string) pmda.Metric {
		return pmda.Metric{Name: prefix + "." + name, ID: pmda.FixedID(controlCluster, item), Sem: sem, Units: units, Help: help}
	}
	type row = services.Status
	table := &pmda.Table[row]{
		InDom: &pmda.InDom{Name: "services", Serial: pmda.FixedSerial(controlSerial), Help: "the services that publish, or did lately"},
		Collect: func(_ context.Context, rows *pmda.Rows[row]) error {
			for _, s := range c.table.Statuses() {
				rows.Add(s.Name, s)
			}
			return nil
		},
		Labels: func(s row) pcp.Labels { return pcp.Labels{pcp.NewLabel("service", s.Name)} },
		Columns: []pmda.Column[row]{
			pmda.Col(metric(0, "up", pcp.Instant, 0, "1 if a process serves the service, else 0"),
				func(s row) bool { return s.Replicas > 0 }),
			pmda.Col(metric(1, "user", pcp.Instant, 0, "user id of the service's latest process, or else of its owner; -1 for the token"),
				func(s row) int { return s.User.UID }),
			pmda.Col(metric(2, "pid", pcp.Instant, 0, "id of the service's latest process, or 0 if it is down or unknown"),
				func(s row) int { return s.User.PID }),
			pmda.Col(metric(3, "replicas", pcp.Instant, pcp.Count, "processes that serve the service"),
				func(s row) int { return s.Replicas }),
			pmda.Col(metric(4, "connections", pcp.Instant, pcp.Count, "processes that serve, are starting or stand by"),
				func(s row) int { return s.Connections }),
			pmda.Col(metric(5, "fetches", pcp.Counter, pcp.Count, "fetches made of the service's processes"),
				func(s row) uint64 { return s.Fetches }),
			pmda.Col(metric(6, "fetch_time", pcp.Counter, 0, "time that those fetches took"),
				func(s row) time.Duration { return s.FetchTime }),
			pmda.Col(metric(7, "errors", pcp.Counter, pcp.Count, "requests and metrics that failed on the way from the service"),
				func(s row) uint64 { return s.Errors }),
			pmda.Col(metric(8, "last_error", pcp.Instant, 0, "the latest failure, or what the service was last told"),
				func(s row) string { return s.LastError }),
			pmda.Col(metric(9, "metrics", pcp.Instant, pcp.Count, "metrics that are listed for the service"),
				func(s row) int { return s.Metrics }),
			pmda.Col(metric(10, "instances", pcp.Instant, pcp.Count, "instances that the service had when they were last asked for"),
				func(s row) int { return s.Instances }),
			pmda.Col(metric(11, "size", pcp.Instant, pcp.Bytes, "size of the values in the service's last reply"),
				func(s row) uint64 { return s.ReplyBytes }),
			pmda.Col(metric(12, "last_push", pcp.Instant, pcp.Seconds, "Unix time of the service's latest push over OTLP, or 0"),
				func(s row) float64 { return max(float64(s.LastPush.UnixMilli())/1000, 0) }),
			pmda.Col(metric(13, "rejected_points", pcp.Counter, pcp.Count, "points that were pushed and not taken; last_error has the latest reason"),
				func(s row) uint64 { return s.RejectedPoints }),
			pmda.Col(metric(14, "names", pcp.Instant, pcp.Count, "names that count against the service's limit, listed or not"),
				func(s row) int { return s.Held[quota.Names] }),
			pmda.Col(metric(15, "memory", pcp.Instant, pcp.Bytes, "memory that counts against the service's limit"),
				func(s row) int { return s.Held[quota.Bytes] }),
		},
	}
	return []pmda.Source{
		table,
		c.infoTable(metric(105, "info", pcp.Instant, pcp.Count, "processes that serve a service with these labels, such as its version")),
		pmda.Func(metric(100, "recorded", pcp.Discrete, 0, "the subtrees that pmdactl install --record records"),
			func() string { return strings.Join(c.recordable(), " ") }),
		pmda.Func(metric(101, "socket", pcp.Instant, 0, "the path that services dial, or why they cannot"), func() string {
			if fault := *c.socketFault.Load(); fault != "" {
				return "error: " + fault
			}
			return c.listen
		}),
		pmda.Func(metric(104, "bound", pcp.Discrete, 0, "the services' names that --bind gives to accounts"),
			func() string { return strings.Join(slices.Sorted(maps.Keys(c.access.bound)), " ") }),
		action(metric(102, "forget", pcp.Discrete, 0, "root stores a service's name here to have it forgotten"), c.table.Forget),
		action(metric(103, "release", pcp.Discrete, 0, "like forget, and any user may then take the name"), c.table.Release),
	}
}

// infoTable has an instance for each set of labels that a service's processes have,
// because only a new instance gets new labels into an archive.
func (c *Command) infoTable(m pmda.Metric) pmda.Source {
	type row struct {
		labels    pcp.Labels
		processes int
	}
	return &pmda.Table[row]{
		InDom: &pmda.InDom{Name: "info", Serial: pmda.FixedSerial(infoSerial), Help: "a service, its version, and a hash of its labels"},
		Collect: func(_ context.Context, rows *pmda.Rows[row]) error {
			all := map[string]row{}
			for _, s := range c.table.Statuses() {
				for _, labels := range s.Labels {
					name := infoName(s.Name, labels)
					all[name] = row{pmcd.MergeLabels(pcp.Labels{pcp.NewLabel("service", s.Name)}, labels), all[name].processes + 1}
				}
			}
			for _, name := range slices.Sorted(maps.Keys(all)) {
				rows.Add(name, all[name])
			}
			return nil
		},
		Labels:  func(r row) pcp.Labels { return r.labels },
		Columns: []pmda.Column[row]{pmda.Col(m, func(r row) int { return r.processes })},
	}
}

// infoName shows the version, as PCP 6 records no labels for an instance that comes after an archive has begun.
func infoName(service string, labels pcp.Labels) string {
	parts := []string{service}
	for _, l := range labels {
		if l.Name() == "service_version" || l.Name() == "version" {
			parts = append(parts, fmt.Sprintf("%.100s", bytes.Trim(l.AppendJSON(nil), `"`)))
		}
	}
	hash := fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(labels.String())))
	return strings.Join(append(parts, hash), publish.ReplicaSeparator)
}

// action returns a metric that does something to the service whose name is stored in it.
// The hub's own user may do that too, who could edit its files anyway.
func action(m pmda.Metric, do func(service string) error) pmda.Source {
	return pmda.Func(m, func() string { return "" }).OnStore(func(ctx context.Context, service string) error {
		if uid, known := pmda.ClientFrom(ctx).UserID(); !known || uid != 0 && uid != os.Geteuid() {
			return fmt.Errorf("only root may store to %s, through pmcd's unix socket: %w", m.Name, pcp.ErrPermission)
		}
		return do(service)
	})
}
