package pmdatest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

var (
	errSingular = errors.New("it has no instance domain")
	errPlural   = errors.New("it has an instance domain; use FetchInstances or StoreInstance")
)

// Fetch returns the value of a metric that has no instance domain. T must be
// served as the metric's type: see [pcp.TypeOf].
func Fetch[T pcp.Native](c *Client, metric string) (value T) {
	c.s.t.Helper()
	c.s.must(c.withDesc(metric, func(ctx context.Context, session *pmcd.Client, d pcp.Desc) error {
		if d.InDom != pcp.NullInDom {
			return errPlural
		}
		samples, err := session.Samples(ctx, d)
		if err != nil {
			return err
		}
		if len(samples) == 0 {
			return errors.New("it has no value")
		}
		value, err = convert[T](samples[0].Value)
		return err
	}), "fetching "+metric)
	return value
}

// FetchInstances is [Fetch] for a metric with an instance domain, and returns
// values by instance name. Given instances, it asks for those alone.
func FetchInstances[T pcp.Native](c *Client, metric string, instances ...string) map[string]T {
	c.s.t.Helper()
	values := map[string]T{}
	c.s.must(c.withDesc(metric, func(ctx context.Context, session *pmcd.Client, d pcp.Desc) error {
		samples, err := fetchOnly(ctx, session, d, instances)
		if err != nil {
			return err
		}
		for _, s := range samples {
			name, err := session.InstanceName(ctx, d.InDom, s.Instance)
			if err != nil {
				return fmt.Errorf("naming instance %d: %w", s.Instance, err)
			}
			if values[name], err = convert[T](s.Value); err != nil {
				return err
			}
		}
		return nil
	}), "fetching "+metric)
	return values
}

func fetchOnly(ctx context.Context, session *pmcd.Client, d pcp.Desc, instances []string) ([]pcp.Sample, error) {
	if d.InDom == pcp.NullInDom {
		return nil, fmt.Errorf("%w; use Fetch", errSingular)
	}
	var ids []int32
	for _, name := range instances {
		id, err := instanceID(ctx, session, d, name)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	if len(ids) > 0 {
		session.SetProfile(pmcd.Only(d.InDom, ids...))
		defer session.SetProfile()
	}
	return session.Samples(ctx, d)
}

func instanceID(ctx context.Context, session *pmcd.Client, d pcp.Desc, name string) (int32, error) {
	if d.InDom == pcp.NullInDom {
		return 0, errSingular
	}
	id, err := session.InstanceID(ctx, d.InDom, name)
	if err != nil {
		return 0, fmt.Errorf("instance %q: %w", name, err)
	}
	return id, nil
}

func convert[T pcp.Native](v pcp.Value) (T, error) {
	x, ok := pcp.As[T](v)
	if !ok {
		return x, fmt.Errorf("its value is the %v %.40q, which is no %T", v.Type(), v, x)
	}
	return x, nil
}

// FetchError fetches a metric, and returns the [pcp.Error] that a client gets
// instead of its values, or nil.
func (c *Client) FetchError(metric string) error {
	return c.withDesc(metric, func(ctx context.Context, session *pmcd.Client, d pcp.Desc) error {
		_, err := session.Samples(ctx, d)
		return err
	})
}

// Store stores a value in a metric that has no instance domain, and returns the
// agent's refusal as a [pcp.Error]. T must be served as the metric's type, or be
// a string to set the filter of an event metric.
func Store[T pcp.Native](c *Client, metric string, value T) error {
	return c.withDesc(metric, func(ctx context.Context, session *pmcd.Client, d pcp.Desc) error {
		if d.InDom != pcp.NullInDom {
			return fmt.Errorf("pmdatest: storing %s: %w", metric, errPlural)
		}
		return store(ctx, session, d, pcp.NoInstance, pcp.ValueOf(value))
	})
}

// StoreInstance is [Store] for one instance of a metric.
func StoreInstance[T pcp.Native](c *Client, metric, instance string, value T) error {
	return c.withDesc(metric, func(ctx context.Context, session *pmcd.Client, d pcp.Desc) error {
		id, err := instanceID(ctx, session, d, instance)
		if err != nil {
			return fmt.Errorf("pmdatest: storing %s: %w", metric, err)
		}
		return store(ctx, session, d, id, pcp.ValueOf(value))
	})
}

// store catches the wrong type itself, so that a mistake in a test is not
// taken for the agent's refusal.
func store(ctx context.Context, session *pmcd.Client, d pcp.Desc, instance int32, v pcp.Value) error {
	if v.Type() != d.Type && (v.Type() != pcp.TypeString || !pdu.HoldsEvents(d.Type)) {
		return fmt.Errorf("pmdatest: the metric's type is %v, but the value's is %v", d.Type, v.Type())
	}
	return session.Store(ctx, pcp.Sample{PMID: d.PMID, Instance: instance, Value: v})
}

// An Event is one event record. Write its literals with field names.
type Event struct {
	Time   time.Time
	Flags  pcp.EventFlags
	Params map[string]pcp.Value // by the name of each parameter's metric
	Missed int                  // if positive, the record stands for that many lost events
}

// Events fetches an event metric. A queue keeps events for a client from its
// first fetch on, so call Events once before causing any.
func (c *Client) Events(metric string) (events []Event) {
	c.s.t.Helper()
	c.s.must(c.withDesc(metric, func(ctx context.Context, session *pmcd.Client, d pcp.Desc) error {
		if !pdu.HoldsEvents(d.Type) {
			return fmt.Errorf("its type is %v", d.Type)
		}
		samples, err := session.Samples(ctx, d)
		names := map[pcp.PMID]string{}
		for _, s := range samples {
			for _, record := range s.Value.Events() {
				params, err := nameParams(ctx, session, record.Params, names)
				if err != nil {
					return err
				}
				events = append(events, Event{Time: record.Time, Flags: record.Flags, Params: params, Missed: record.Missed})
			}
		}
		return err
	}), "fetching the events of "+metric)
	return events
}

func nameParams(ctx context.Context, session *pmcd.Client, params []pcp.EventParam, known map[pcp.PMID]string) (map[string]pcp.Value, error) {
	named := make(map[string]pcp.Value, len(params))
	for _, p := range params {
		if known[p.PMID] == "" {
			names, err := session.Names(ctx, p.PMID)
			if len(names) == 0 {
				return nil, errors.Join(fmt.Errorf("the parameter %v has no name", p.PMID), err)
			}
			known[p.PMID] = names[0]
		}
		named[known[p.PMID]] = p.Value
	}
	return named, nil
}
