package pmdatest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// An Attribute is something that pmcd knows about a client. As with pmcd, the
// agent is told only if it sets Credentials or Containers.
type Attribute struct{ values pmcd.Attributes }

// User gives a client the ids that one on pmcd's unix socket has.
func User(uid, gid int) Attribute {
	return Attribute{pmcd.Attributes{pdu.AttrUserID: strconv.Itoa(uid), pdu.AttrGroupID: strconv.Itoa(gid)}}
}

// ProcessID gives a client a process id.
func ProcessID(pid int) Attribute {
	return Attribute{pmcd.Attributes{pdu.AttrProcessID: strconv.Itoa(pid)}}
}

// UserName makes a client one that has authenticated to pmcd under name.
func UserName(name string) Attribute { return Attribute{pmcd.Attributes{pdu.AttrUser: name}} }

// Container makes a client ask about a container. There is no pmdaroot in a
// test, so looking the container up fails.
func Container(name string) Attribute { return Attribute{pmcd.Attributes{pdu.AttrContainer: name}} }

// A Client is one client of pmcd, with state of its own in the agent. Requests
// from all clients take turns.
type Client struct {
	s     *Server
	attrs pmcd.Attributes

	mu      sync.Mutex // guards the fields below
	run     *run       // the run that session belongs to
	session *pmcd.Client
	closed  bool
}

// Client returns a new client. Without attributes it is anonymous, like one
// that comes over TCP.
func (s *Server) Client(attrs ...Attribute) *Client {
	c := &Client{s: s, attrs: pmcd.Attributes{}}
	for _, a := range attrs {
		maps.Copy(c.attrs, a.values)
	}
	return c
}

// do calls requests with the client's session, which no other call uses meanwhile.
func (c *Client) do(requests func(context.Context, *pmcd.Client) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.s.run == nil {
		return pcp.ErrNotConnected
	}
	if c.run != c.s.run {
		c.run, c.session = c.s.run, c.s.run.conn.NewClient(c.attrs)
	}
	return requests(context.Background(), c.session)
}

// withDesc is do for requests that need a metric's descriptor.
func (c *Client) withDesc(metric string, requests func(context.Context, *pmcd.Client, pcp.Desc) error) error {
	return c.do(func(ctx context.Context, session *pmcd.Client) error {
		desc, err := session.Metric(ctx, metric)
		if err != nil {
			return err
		}
		return requests(ctx, session, desc)
	})
}

// Close disconnects the client, and returns once the agent has been told. It is
// needed only to test that.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed && c.session != nil {
		c.session.Close()
		c.run.catchUp()
	}
	c.closed = true
}

// Names returns the names of the metrics at or below prefix; "" gives them all.
func (c *Client) Names(prefix string) (names []string) {
	c.s.t.Helper()
	c.s.must(c.do(func(ctx context.Context, session *pmcd.Client) (err error) {
		if names, err = session.Traverse(ctx, prefix); errors.Is(err, pcp.ErrName) {
			return nil
		}
		return err
	}), fmt.Sprintf("listing %q", prefix))
	return names
}

// Desc returns a metric's descriptor.
func (c *Client) Desc(metric string) (desc pcp.Desc) {
	c.s.t.Helper()
	c.s.must(c.withDesc(metric, func(_ context.Context, _ *pmcd.Client, d pcp.Desc) error {
		desc = d
		return nil
	}), "describing "+metric)
	return desc
}

// Help returns a metric's one-line and long texts, either of which may be empty.
func (c *Client) Help(metric string) (oneLine, long string) {
	c.s.t.Helper()
	c.s.must(c.withDesc(metric, func(ctx context.Context, session *pmcd.Client, d pcp.Desc) (err error) {
		oneLine, long, err = session.Help(ctx, pcp.Subject{Level: pcp.LevelMetric, PMID: d.PMID})
		return err
	}), "asking for help on "+metric)
	return oneLine, long
}

// Instances returns the instances of a metric's instance domain.
func (c *Client) Instances(metric string) (instances []pcp.Instance) {
	c.s.t.Helper()
	c.s.must(c.withDesc(metric, func(ctx context.Context, session *pmcd.Client, d pcp.Desc) (err error) {
		if d.InDom == pcp.NullInDom {
			return errSingular
		}
		instances, err = session.Instances(ctx, d.InDom)
		return err
	}), "listing the instances of "+metric)
	return instances
}

// Labels returns the labels of all levels, merged as clients do and sorted by
// name. It includes those of an instance, unless that is "".
func (c *Client) Labels(metric, instance string) (labels pcp.Labels) {
	c.s.t.Helper()
	c.s.must(c.withDesc(metric, func(ctx context.Context, session *pmcd.Client, d pcp.Desc) (err error) {
		if labels, err = session.MetricLabels(ctx, d); err != nil || instance == "" {
			return err
		}
		id, err := instanceID(ctx, session, d, instance)
		if err != nil {
			return err
		}
		own, err := session.InstanceLabels(ctx, d.InDom)
		labels = pmcd.MergeLabels(labels, own[id])
		return err
	}), "asking for the labels of "+metric)
	return labels
}
