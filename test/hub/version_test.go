package hub

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// A hub of version 1 hangs up on a description that says who keeps the counters.
func TestPublishSpeaksTheHubsVersion(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "hub") // A socket's path must be short.
	pcplab.Check(t, err)
	defer os.RemoveAll(dir)
	agent := pmda.Agent{Name: "shop", Addr: filepath.Join(dir, "socket")}
	l, err := net.Listen("unix", agent.Addr)
	pcplab.Check(t, err)
	defer l.Close()
	var reg pmda.Registry
	pcplab.Check(t, reg.Register(new(pmda.Histogram).Source(pmda.Metric{Name: "wait"})))
	var publishing sync.WaitGroup
	publishing.Go(func() { _ = agent.Publish(t.Context(), &reg) })
	t.Cleanup(publishing.Wait)

	for _, version := range []uint32{2, 1} {
		conn, err := l.Accept()
		pcplab.Check(t, err)
		hello, err := publish.ReadHello(conn)
		pcplab.Check(t, err)
		hello.Version = version
		pcplab.Check(t, publish.Welcome(conn, hello, "hub.shop", time.Minute))
		_, err = pdu.ReadCreds(conn)
		pcplab.Check(t, err)
		_, err = conn.Write(pdu.Append(pdu.Append(nil, 0, &pdu.Creds{Version: pdu.Version}), 0, new(pdu.DescribeRequest)))
		pcplab.Check(t, err)
		p, err := pdu.NewReader(conn, 1<<20).Next()
		pcplab.Check(t, err)
		m, err := pdu.Decode(p)
		pcplab.Check(t, err)
		says := slices.ContainsFunc(m.(*pdu.Description).Metrics, func(m pdu.MetricDescription) bool { return m.Counting != pdu.Unknown })
		if conn.Close(); says != (version > 1) {
			t.Errorf("a hub of version %d gets %v", version, m)
		}
	}
}
