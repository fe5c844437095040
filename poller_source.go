package pmda

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/pmdago/pmda/internal/collect/fields"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/refresh/poll"
	"github.com/pmdago/pmda/pcp"
)

// declare gives the health metrics a table of their own, so that they are served
// even if one of the author's columns panics.
func (p *Poller[R]) declare(d declaration) error {
	opts := poll.Options[R]{
		Interval: p.Interval, Timeout: p.Timeout, MaxAge: p.MaxAge, IdleTimeout: p.IdleTimeout,
		Concurrency: p.Concurrency, OnDemand: p.OnDemand,
	}
	if read := p.Read; read != nil {
		opts.Read = func(ctx context.Context, t poll.Target) (R, error) {
			return read(ctx, Target{Name: t.Name, Addr: t.Addr, Secret: t.Secret, Labels: t.Labels, settings: t.Settings})
		}
	}
	inDom, healthPrefix := p.InDom, p.HealthPrefix
	if p.Prefix != "" {
		inDom, healthPrefix = cmp.Or(inDom, &InDom{Name: p.Prefix + ".target"}), cmp.Or(healthPrefix, p.Prefix+".poll")
	}
	switch err := opts.Check(); {
	case inDom == nil:
		return fmt.Errorf("the Poller of %q has no InDom", healthPrefix)
	case healthPrefix == "":
		return fmt.Errorf("the Poller of instance domain %q has no HealthPrefix", inDom.Name)
	case err != nil:
		return fmt.Errorf("the Poller of %q has %w", healthPrefix, err)
	}
	if len(p.Columns) > 0 || p.Prefix != "" {
		if err := p.valueTable(inDom).declare(d); err != nil {
			return err
		}
		for _, src := range d.Sources {
			src.Counting = cmp.Or(src.Counting, pdu.Mirrored)
		}
	}
	p.targets.Configure(opts)
	d.Poller, d.Lock = &p.targets, new(guard.Lock)
	return p.healthTable(inDom, healthPrefix).declare(d)
}

// statuses returns what the current request knows of the targets.
func (p *Poller[R]) statuses(ctx context.Context) []poll.Status[R] {
	p.once.Do(func() {
		p.status = OncePerFetch(func(ctx context.Context) ([]poll.Status[R], error) { return p.targets.Status(ctx), nil })
	})
	all, _ := p.status(ctx) // It fails only when the request has given up on its caller.
	return all
}

// labels returns those of a target. With a Prefix, one of them is its name.
func (p *Poller[R]) labels(inDom *InDom, s *poll.Status[R]) pcp.Labels {
	if name := fields.LastPart(inDom.Name); p.Prefix != "" && ident.Valid(name) {
		return fields.Set(pcp.Labels{pcp.NewLabel(name, s.Name)}, s.Labels...)
	}
	return s.Labels
}

func (p *Poller[R]) valueTable(inDom *InDom) *Table[R] {
	return &Table[R]{Prefix: p.Prefix, InDom: inDom, Columns: p.Columns, Collect: func(ctx context.Context, rows *Rows[R]) error {
		all := p.statuses(ctx)
		for i := range all {
			if s := &all[i]; s.Current {
				if p.Prefix != "" { // The tables that a reading holds inherit these.
					rows.LabelNext(p.labels(inDom, s)...)
				}
				rows.Add(s.Name, s.Value)
			}
		}
		return ctx.Err()
	}}
}

func (p *Poller[R]) healthTable(inDom *InDom, prefix string) *Table[*poll.Status[R]] {
	type row = *poll.Status[R]
	name := func(last string) string { return prefix + "." + last }
	return &Table[row]{
		InDom: inDom,
		Collect: func(ctx context.Context, rows *Rows[row]) error {
			all := p.statuses(ctx)
			for i := range all {
				rows.Add(all[i].Name, &all[i])
			}
			return ctx.Err()
		},
		Labels: func(s row) pcp.Labels { return p.labels(inDom, s) },
		Columns: []Column[row]{
			OptionalCol(Metric{Name: name("up"), Help: "whether the target answers\n" +
				"It is 1 while the target's values are served, and 0 after a failed poll. It has\n" +
				"no value while an answer is still awaited."},
				func(s row) (bool, bool) { return s.Current, s.Current || s.Err != nil }),
			OptionalCol(Metric{Name: name("duration"), Help: "time that the target's last poll took"},
				func(s row) (time.Duration, bool) { return s.Took, !s.Ended.IsZero() }),
			OptionalCol(Metric{Name: name("age"), Help: "time since the target last answered"},
				func(s row) (time.Duration, bool) { return time.Since(s.Succeeded), !s.Succeeded.IsZero() }),
			Col(Metric{Name: name("failures"), Help: "polls of the target that failed", Sem: pcp.Counter, Units: pcp.Count},
				func(s row) uint64 { return s.Failures }),
			Col(Metric{Name: name("last_error"), Help: "why the target's last failed poll failed"},
				func(s row) string { return poll.Message(s.LastErr) }),
		},
	}
}
