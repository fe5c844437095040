package pmcd_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/fakeagent"
	"github.com/pmdago/pmda/pcp"
)

func connect(t *testing.T, fake *fakeagent.Agent, o pmcd.Options) *pmcd.Agent {
	t.Helper()
	o.Handshake, o.Timeout = time.Minute, time.Minute
	a, err := pmcd.Connect(t.Context(), fake.Pipe(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	return a
}

func TestSendsWhatPMCDSends(t *testing.T) {
	t.Parallel()
	fake := fakeagent.New()
	fake.Flags = pdu.FlagAuth
	var sent []string
	a := connect(t, fake, pmcd.Options{Trace: func(out bool, p pdu.PDU) {
		if out {
			sent = append(sent, fmt.Sprint(p.Type(), p.From()))
		}
	}})
	fetch := func(c *pmcd.Client, want ...int32) {
		t.Helper()
		if r, err := c.Fetch(t.Context(), fakeagent.Size); err != nil || !slices.Equal(r.Vectors[0].Instances, want) {
			t.Fatalf("got %v, %v; want instances %v", r, err, want)
		}
	}
	first, second := a.NewClient(pmcd.Attributes{pdu.AttrUserID: "7"}), a.NewClient(nil)
	fetch(first, 1, 2)
	fetch(first, 1, 2)
	first.SetProfile(pmcd.Only(fakeagent.Disks, 2))
	fetch(first, 2)
	fetch(second, 1, 2)
	fetch(first, 2)
	first.Close()
	first.Close()
	fetch(a.NewClient(nil), 1, 2)
	want := "CREDS 0, ATTR 0, PROFILE 0, FETCH 0, FETCH 0, PROFILE 0, FETCH 0, PROFILE 1, FETCH 1, PROFILE 0, FETCH 0, ERROR 0, PROFILE 0, FETCH 0"
	if got := strings.Join(sent, ", "); got != want {
		t.Errorf("sent %s\nwant %s", got, want)
	}
	if _, err := first.Desc(t.Context(), fakeagent.Size); !errors.Is(err, pcp.ErrNotConnected) {
		t.Errorf("a closed client got %v", err)
	}
}

func TestDrops(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		answer func(io.WriteCloser)
		want   error
	}{
		"silence":    {func(io.WriteCloser) {}, pmcd.ErrLate},
		"exit":       {func(w io.WriteCloser) { w.Close() }, pmcd.ErrGone},
		"print":      {func(w io.WriteCloser) { fmt.Fprintln(w, "2026/01/01 hello there") }, pmcd.ErrNotPDU},
		"wrong type": {func(w io.WriteCloser) { fakeagent.Send(w, &pdu.Text{}) }, pmcd.ErrOutOfStep},
		"no sets":    {func(w io.WriteCloser) { fakeagent.Send(w, &pdu.Result{}) }, pdu.ErrMalformed},
		"fatal code": {func(w io.WriteCloser) { fakeagent.Send(w, &pdu.Error{Code: pcp.ErrTimeout}) }, pmcd.ErrFatalCode},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fake := fakeagent.New()
				fake.Tamper = func(w io.WriteCloser, _ int32, _, answer pdu.Message) pdu.Message {
					if answer != nil {
						tc.answer(w)
					}
					return nil
				}
				c := connect(t, fake, pmcd.Options{}).NewClient(nil)
				_, err := c.Fetch(t.Context(), fakeagent.Count)
				if !pmcd.IsDrop(err) || pmcd.IsRefusal(err) || !errors.Is(err, tc.want) {
					t.Fatalf("got %v, want a drop for %v", err, tc.want)
				}
				if _, later := c.Desc(t.Context(), fakeagent.Count); !errors.Is(later, err) {
					t.Errorf("the next request got %v", later)
				}
			})
		})
	}
}

func TestNotReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakeagent.New()
		stream, asked := make(chan io.Writer, 1), 0
		fake.Tamper = func(w io.WriteCloser, _ int32, request, answer pdu.Message) pdu.Message {
			if _, ok := request.(*pdu.DescRequest); ok {
				if asked++; asked == 1 {
					stream <- w
					return &pdu.Error{Code: pcp.ErrNotReady}
				}
			}
			return answer
		}
		a := connect(t, fake, pmcd.Options{})
		c := a.NewClient(nil)
		for range 2 {
			if _, err := c.Desc(t.Context(), fakeagent.Count); !errors.Is(err, pcp.ErrAgain) {
				t.Fatalf("got %v while not ready", err)
			}
		}
		if err := c.AwaitStart(t.Context(), time.Millisecond); !errors.Is(err, pmcd.ErrStarting) {
			t.Fatalf("AwaitStart = %v", err)
		}
		fakeagent.Send(<-stream, &pdu.Error{Code: pcp.ErrReady})
		if err := c.AwaitStart(t.Context(), time.Minute); err != nil {
			t.Fatal(err)
		}
		if _, err := c.Desc(t.Context(), fakeagent.Count); err != nil || asked != 2 || a.Stats().UnaskedReady {
			t.Errorf("got %v after %d requests, with %+v", err, asked, a.Stats())
		}
	})
}

func TestChangesReachEveryClientOnce(t *testing.T) {
	t.Parallel()
	fake := fakeagent.New()
	fake.Tamper = fakeagent.Replace(func(r *pdu.Result) pdu.Message { r.Seconds = pdu.NamesChanged; return r })
	a := connect(t, fake, pmcd.Options{})
	clients := []*pmcd.Client{a.NewClient(nil), a.NewClient(nil)}
	if _, err := clients[0].Fetch(t.Context(), fakeagent.Count); err != nil {
		t.Fatal(err)
	}
	for _, c := range clients {
		if first, second := c.Changes(), c.Changes(); first != pdu.NamesChanged || second != 0 {
			t.Errorf("changes = %d, then %d", first, second)
		}
	}
}

func TestClientsKeepTheirProfilesSideBySide(t *testing.T) {
	t.Parallel()
	a := connect(t, fakeagent.New(), pmcd.Options{})
	var clients sync.WaitGroup
	for i := range int32(6) {
		clients.Go(func() {
			c, want := a.NewClient(nil), 1+i%2
			defer c.Close()
			c.SetProfile(pmcd.Only(fakeagent.Disks, want))
			for range 30 {
				if r, err := c.Fetch(t.Context(), fakeagent.Size); err != nil || !slices.Equal(r.Vectors[0].Instances, []int32{want}) {
					t.Errorf("got %v, %v; want instance %d", r, err, want)
				}
			}
		})
	}
	clients.Wait()
}

func TestStaticAndDynamicNames(t *testing.T) {
	t.Parallel()
	c := connect(t, fakeagent.New(), pmcd.Options{Namespace: pmcd.Namespace{
		Static: []pcp.Leaf{{Name: "fake.total", PMID: fakeagent.Count}}, Dynamic: []string{"fake.disk"},
	}}).NewClient(nil)
	for prefix, want := range map[string]string{
		"": "fake.total fake.disk.model fake.disk.size", "fake.total": "fake.total", "fake.disk.size": "fake.disk.size", "fak": "",
	} {
		metrics, err := c.Metrics(t.Context(), prefix)
		var names []string
		for _, m := range metrics {
			names, err = append(names, m.Name), errors.Join(err, m.Err)
		}
		if got := strings.Join(names, " "); got != want || err != nil {
			t.Errorf("below %q: got %q, %v; want %q", prefix, got, err, want)
		}
	}
	if _, err := c.Metric(t.Context(), "fake.count"); !errors.Is(err, pcp.ErrName) {
		t.Errorf("a name outside the namespace gave %v", err)
	}
}

func TestCancellingEndsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		defer theirs.Close()
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		if _, err := pmcd.Connect(ctx, ours, pmcd.Options{Handshake: time.Hour}); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

type recording struct{ io.Reader }

func (recording) Write(p []byte) (int, error) { return len(p), nil }
func (recording) Close() error                { return nil }

// Whatever an agent sends, its end must come as a drop, and never as a panic or a wait.
func FuzzAgentOutput(f *testing.F) {
	hello := pdu.Append(nil, 0, &pdu.Creds{Version: pdu.Version})
	f.Add([]byte("hello\n"))
	f.Add(hello)
	f.Add(append(slices.Clone(hello), "\x3f\xff\xff\xff\x00\x00\x70\x01\x00\x00\x00\x00"...))
	f.Add(pdu.Append(slices.Clone(hello), 0, &pdu.Names{Names: []string{"a.b"}}))
	f.Add(pdu.Append(slices.Clone(hello), 0, &pdu.Error{Code: pcp.ErrNotReady}))
	f.Fuzz(func(t *testing.T, output []byte) {
		a, err := pmcd.Connect(t.Context(), recording{bytes.NewReader(output)}, pmcd.Options{Handshake: time.Minute, Timeout: time.Minute})
		for err == nil {
			_, _ = a.NewClient(nil).Metrics(t.Context(), "")
			err = a.Err()
		}
		if !pmcd.IsDrop(err) || errors.Is(err, pmcd.ErrLate) {
			t.Errorf("got %v", err)
		}
	})
}
