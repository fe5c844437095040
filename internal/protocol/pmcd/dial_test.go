package pmcd_test

import (
	"errors"
	"io/fs"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/fakeagent"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

func TestDialRealPMCD(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	lab := tree.Start(t, tree.Stock(t, "sample").Config())
	for network, address := range map[string]string{"unix": lab.Socket(), "tcp": lab.Addr()} {
		ctx := t.Context()
		c, err := pmcd.Dial(ctx, network, address, pmcd.Options{Timeout: time.Minute})
		pcplab.Check(t, err)
		defer c.Close()

		if metrics, err := c.Metrics(ctx, "sample.long"); err != nil || len(metrics) < 5 || metrics[0].Name != "sample.long.one" {
			t.Errorf("Metrics = %v, %v", metrics, err)
		}
		if _, err := c.Metric(ctx, "sample.absent"); !errors.Is(err, pcp.ErrName) {
			t.Errorf("an unknown name gave %v", err)
		}
		bin, err := c.Metric(ctx, "sample.bin")
		pcplab.Check(t, err)
		id, err := c.InstanceID(ctx, bin.InDom, "bin-300")
		pcplab.Check(t, err)
		c.SetProfile(pmcd.Only(bin.InDom, id))
		if samples, err := c.Samples(ctx, bin); err != nil || len(samples) != 1 || samples[0].Value.String() != "300" {
			t.Errorf("with a profile: %v, %v", samples, err)
		}
		if help, _, err := c.Help(ctx, pcp.Subject{Level: pcp.LevelMetric, PMID: bin.PMID}); help == "" {
			t.Errorf("no help: %v", err)
		}
		if labels, err := c.MetricLabels(ctx, bin); !slices.Contains(labels, pcp.NewLabel("agent", "sample")) {
			t.Errorf("labels = %v, %v", labels, err)
		}
		text, err := c.Metric(ctx, "sample.string.write_me")
		pcplab.Check(t, err)
		pcplab.Check(t, c.Store(ctx, pcp.Sample{PMID: text.PMID, Instance: pcp.NoInstance, Value: pcp.ValueOf("over " + network)}))
		if out := lab.Output(t, "pminfo", "-f", "sample.string.write_me"); !strings.Contains(out, "over "+network) {
			t.Errorf("after a store, pminfo says %s", out)
		}
		many := slices.Repeat([]pcp.PMID{pcp.NewPMID(499, 0, 0)}, 17000)
		if r, err := c.Fetch(ctx, many...); err != nil || len(r.Vectors) != len(many) || r.Vectors[0].Code != pcp.ErrNoAgent {
			t.Errorf("a fetch beyond pmcd's size limit: %v", err)
		}
	}

	conn, err := net.Dial("unix", lab.Socket())
	pcplab.Check(t, err)
	if _, err := pmcd.Connect(t.Context(), conn, pmcd.Options{Handshake: time.Minute}); err == nil || !strings.Contains(err.Error(), "is a pmcd") {
		t.Errorf("taking pmcd for an agent gave %v", err)
	}
}

func TestDialRefusals(t *testing.T) {
	t.Parallel()
	for greeting, want := range map[pdu.Message]error{
		&pdu.Error{Code: -1043, Server: 0x02010000}:            pcp.ErrConnLimit,
		&pdu.Error{Server: 0x02010000 | pdu.FlagCredsRequired}: pcp.ErrPermission,
		&pdu.Creds{Version: pdu.Version}:                       pmcd.ErrOutOfStep,
	} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		pcplab.Check(t, err)
		defer l.Close()
		go func() {
			if conn, err := l.Accept(); err == nil {
				fakeagent.Send(conn, greeting)
				conn.Close()
			}
		}()
		if _, err := pmcd.Dial(t.Context(), "tcp", l.Addr().String(), pmcd.Options{}); !errors.Is(err, want) {
			t.Errorf("after %+v: got %v, want %v", greeting, err, want)
		}
	}
	if _, err := pmcd.Dial(t.Context(), "unix", filepath.Join(t.TempDir(), "none"), pmcd.Options{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a socket that does not exist gives %v", err)
	}
}
