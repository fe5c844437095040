package check

import (
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

func TestTooManyMetricsForPmlogger(t *testing.T) {
	t.Parallel()
	for extra, want := range []int{0, 1} {
		c := &checker{seen: map[Finding]bool{}, metrics: make([]pmcd.Metric, MaxLoggedMetrics+extra)}
		c.checkSize(t.Context())
		if found := c.report.Findings; len(found) != want || want > 0 && !strings.Contains(found[0].String(), "warning [size] agent: it has 16378") {
			t.Errorf("%d metrics: found %q", len(c.metrics), found)
		}
	}
}

// The test sends pmlogger's request itself, because pmlogger needs many seconds to start on so many metrics.
func TestTheLimitIsThatOfARealPMCD(t *testing.T) {
	t.Parallel()
	daemon := pcplab.Start(t, pcplab.Config{Self: true})
	conn, err := net.Dial("unix", daemon.Socket())
	pcplab.Check(t, err)
	defer conn.Close()
	pcplab.Check(t, conn.SetDeadline(time.Now().Add(pcplab.Timeout)))
	replies := pdu.NewReader(conn, pdu.MaxResult)
	ask := func(messages ...pdu.Message) (pdu.PDU, error) {
		for _, m := range messages {
			if _, err := conn.Write(pdu.Append(nil, 0, m)); err != nil {
				return nil, err
			}
		}
		return replies.Next()
	}
	_, err = ask() // pmcd greets first
	pcplab.Check(t, err)

	ids := slices.Repeat([]pcp.PMID{pcp.NewPMID(2, 0, 0)}, MaxLoggedMetrics)
	reply, err := ask(&pdu.Creds{Version: pdu.Version}, &pdu.Profile{}, &pdu.Fetch{PMIDs: ids})
	if err != nil || reply.Type() != pdu.TypeResult {
		t.Fatalf("at the limit: got %.12x, %v", reply, err)
	}
	_, err = ask(&pdu.Fetch{PMIDs: append(ids, ids[0])})
	if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
		t.Errorf("one metric more: got %v, want pmcd to hang up", err)
	}
}
