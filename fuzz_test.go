package pmda_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// FuzzServe sends any bytes after the handshake. Each request must get exactly
// one well-formed answer, until the agent hangs up on something unreadable.
func FuzzServe(f *testing.F) {
	rows := numbers(func() int { return 5 })
	rows.InDom.Serial = pmda.FixedSerial(1)
	rows.Labels = func(n int) pcp.Labels { return pcp.Labels{pcp.NewLabel("n", n)} }
	rows.Columns = append(rows.Columns, pmda.Col(pmda.Metric{Name: "t.set", ID: pmda.FixedID(0, 0), Help: "help"}, itself[int]).
		OnStore(func(context.Context, pcp.Instance, int) error { return nil }))
	r := serve(f, registry(f, rows, counting("t.tree", never), &pmda.Queue[int]{
		Metric: pmda.Metric{Name: "t.events", ID: pmda.FixedID(0, 1)},
		Filter: func(context.Context, string) (func(int) bool, error) { return nil, nil },
	}))

	id, inDom := pcp.NewPMID(domain, 0, 0), pcp.NewInDomID(domain, 1)
	stored := new(pdu.Vector)
	stored.Reset(id, pcp.TypeInt64)
	stored.AddNumber(3)
	stored.Instances = []int32{2}
	var all []byte
	for _, m := range []pdu.Message{
		&pdu.Attr{Key: pdu.AttrUserID, Value: "0"},
		&pdu.Profile{InDoms: []pdu.InDomProfile{{InDom: inDom, Exclude: true, Except: []int32{1}}}},
		&pdu.Fetch{PMIDs: []pcp.PMID{id, id + 1, id, id + 2}}, &pdu.Fetch{},
		&pdu.Result{Vectors: []*pdu.Vector{stored}}, &pdu.DescRequest{PMID: id}, &pdu.DescsRequest{},
		&pdu.InstanceRequest{Query: pcp.InstanceQuery{InDom: inDom, ID: -1, Name: "n1"}},
		&pdu.TextRequest{Ident: uint32(id), Kind: 5}, &pdu.LabelRequest{Ident: uint32(inDom), Level: pcp.LevelInstances},
		&pdu.Names{Names: []string{"t.set"}}, &pdu.IDs{PMIDs: []pcp.PMID{id}}, &pdu.Children{Name: "t"}, &pdu.Traverse{},
		&pdu.Error{Code: pcp.ErrNotConnected},
	} {
		p := pdu.Append(nil, 1, m)
		all = append(all, p...)
		f.Add(p)
		f.Add(p[:len(p)-1])
		f.Add(append(p[:len(p)-4:len(p)-4], 0x7f, 0xff, 0xff, 0xff))
	}
	f.Add(all)
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Add([]byte("\x00\x00\x00\x0c\x00\x00\x99\x99\x00\x00\x00\x00"))

	f.Fuzz(func(t *testing.T, input []byte) {
		local := *r
		local.TB = t
		w := local.wire()
		go func() {
			_, _ = w.conn.Write(input) // the agent may hang up part of the way
			_ = w.conn.(*net.UnixConn).CloseWrite()
		}()
		answers := 0
		for ; ; answers++ {
			p, err := w.reader.Next()
			if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
				break
			}
			must(t, err)
			m, err := pdu.Decode(p)
			must(t, err)
			if e, ok := m.(*pdu.Error); ok && (e.Code > 0 || e.Code == pcp.ErrIPC || e.Code == pcp.ErrTimeout) {
				t.Errorf("answered %v, for which pmcd drops an agent", e.Code)
			}
		}
		equal(t, answers, countRequests(input))
		if strings.Contains(r.log.String(), "panic") || strings.Contains(r.log.String(), "internal error") {
			t.Fatal(r.log)
		}
	})
}

func countRequests(input []byte) (n int) {
	for reader := pdu.NewReader(bytes.NewReader(input), 4<<20); ; {
		p, err := reader.Next()
		if err != nil {
			return n
		}
		if _, err := pdu.Decode(p); errors.Is(err, pdu.ErrUnknownType) {
			return n
		}
		if t := p.Type(); t != pdu.TypeError && t != pdu.TypeProfile && t != pdu.TypeAttr && t != pdu.TypeCreds {
			n++
		}
	}
}
