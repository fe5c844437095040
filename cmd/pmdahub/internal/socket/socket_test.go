package socket

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

var quiet = slog.New(slog.DiscardHandler)

// A hub is a table with this server, on a private socket.
type hub struct {
	*services.Table
	path string
}

func shortTempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "hub")
	pcplab.Check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func startHub(t testing.TB, dir string, limits services.Limits) hub {
	t.Helper()
	h := hub{path: filepath.Join(dir, "hub", "socket")}
	h.Table = services.New(services.Options{Domain: 470, Root: "hub", Timeout: pcplab.Timeout, Limits: limits, Logger: quiet})
	l, err := Listen(h.path, quiet)
	pcplab.Check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { _ = Serve(ctx, l, h.Table, quiet) })
	t.Cleanup(func() {
		cancel()
		serving.Wait()
		h.Close()
	})
	return h
}

func (h hub) call() services.Call { return services.Call{Deadline: h.Deadline()} }

func (h hub) awaitLeaves(t *testing.T, name string) (leaves []pcp.Leaf) {
	t.Helper()
	pcplab.Eventually(t, func() error {
		if leaves = h.Leaves(h.call(), name); len(leaves) == 0 {
			return fmt.Errorf("there is nothing below %s", name)
		}
		return nil
	})
	return leaves
}

func (h hub) fetch(call services.Call, leaves ...pcp.Leaf) []*pdu.Vector {
	var vectors []*pdu.Vector
	for _, leaf := range leaves {
		vectors = append(vectors, &pdu.Vector{PMID: leaf.PMID})
	}
	h.Fetch(call, vectors, nil)
	return vectors
}

// A script is the bytes with which a hand-made service answers each kind of request.
type script struct{ description, result, rows, labels []byte }

func soundScript() script {
	desc := func(id pcp.PMID, t pcp.Type, inDom pcp.InDomID) pcp.Desc {
		return pcp.Desc{PMID: id, Type: t, InDom: inDom, Sem: pcp.Instant}
	}
	labels := pcp.Labels{pcp.NewLabel("a", 1)}
	set, _ := pdu.NewLabelSet(pcp.LevelInstances, pcp.LabelSet{Instance: 3, Labels: labels})
	result, _ := pdu.NewStore([]pcp.Sample{
		{PMID: 1, Instance: 3, Value: pcp.ValueOf(uint64(7))}, {PMID: 1, Instance: 4, Value: pcp.ValueOf(uint64(8))},
		{PMID: 2, Instance: -1, Value: pcp.ValueOf("text")}, {PMID: 3, Instance: -1, Value: pcp.ValueOf(int32(1))},
		{PMID: 4, Instance: -1, Value: pcp.EventsValue(pcp.Event{Time: time.Unix(1, 0), Params: []pcp.EventParam{{PMID: 2, Value: pcp.ValueOf("x")}}})},
	})
	return script{
		description: pdu.Append(nil, 0, &pdu.Description{
			Revision: 1, Probe: pcp.NullPMID, Labels: labels, InDoms: []pdu.InDomDescription{{ID: 9, Help: "rows", Labels: labels}},
			Metrics: []pdu.MetricDescription{
				{Name: "a", Desc: desc(1, pcp.TypeUint64, 9), Labels: labels}, {Name: "b", Desc: desc(2, pcp.TypeString, pcp.NullInDom)},
				{Name: "c", Desc: desc(3, pcp.TypeInt32, pcp.NullInDom)}, {Name: "d", Desc: desc(4, pcp.TypeEvent, pcp.NullInDom)},
			},
		}),
		result: pdu.Append(nil, 0, result),
		rows:   pdu.Append(nil, 0, &pdu.Rows{Rows: []pdu.Row{{ID: 3, Name: "x"}, {ID: 4, Name: "y", Fixed: true}}}),
		labels: pdu.Append(nil, 0, &pdu.Labels{Ident: 9, Level: pcp.LevelInstances, Sets: []pdu.LabelSet{set}}),
	}
}

func greeting(name, replica string) []byte {
	hello := pdu.Append(nil, 0, &pdu.Hello{Version: 1, Name: name, Replica: replica})
	return pdu.Append(hello, 0, &pdu.Creds{Version: pdu.Version})
}

// play follows a script until the connection ends. It returns what the hub told it.
// It hangs up after a reply that is cut short, which the hub would wait for.
func (h hub) play(t testing.TB, greeting []byte, s script, beforeReply func(pdu.Type)) (told func() string) {
	t.Helper()
	conn, err := net.Dial("unix", h.path)
	pcplab.Check(t, err)
	var notices strings.Builder
	var playing sync.WaitGroup
	t.Cleanup(func() {
		conn.Close()
		playing.Wait()
	})
	playing.Go(func() {
		defer conn.Close()
		_, _ = conn.Write(greeting)
		replies := map[pdu.Type][]byte{
			pdu.TypeDescribe: s.description, pdu.TypeFetch: s.result, pdu.TypeRowsRequest: s.rows, pdu.TypeLabelRequest: s.labels,
		}
		for requests := pdu.NewReader(conn, 1<<20); ; {
			p, err := requests.Next()
			if err != nil {
				return
			}
			reply, due := replies[p.Type()]
			if !due {
				notices.WriteString(pdu.Describe(p))
				continue
			}
			beforeReply(p.Type())
			if _, _ = conn.Write(reply); len(reply) < pdu.HeaderSize || int64(binary.BigEndian.Uint32(reply)) > int64(len(reply)) {
				_ = conn.(*net.UnixConn).CloseWrite()
			}
		}
	})
	return func() string {
		playing.Wait()
		return notices.String()
	}
}

func atOnce(pdu.Type) {}

func TestAMalformedReplyCostsOnlyItsSender(t *testing.T) {
	sound := soundScript()
	for name, result := range map[string][]byte{
		"text":       []byte("panic: runtime error\n"),
		"wrong type": sound.rows,
		"flood":      bytes.Repeat(sound.result, 100),
		"bad block":  bytes.Replace(sound.result, []byte("text\x00"), []byte("texts"), 1),
	} {
		t.Run(name, func(t *testing.T) {
			h, bad := startHub(t, shortTempDir(t), services.Limits{}), sound
			bad.result = result
			told := h.play(t, greeting("bad", ""), bad, atOnce)
			h.play(t, greeting("good", ""), sound, atOnce)
			vectors := h.fetch(h.call(), slices.Concat(h.awaitLeaves(t, "hub.bad"), h.awaitLeaves(t, "hub.good"))...)
			if len(vectors[0].Instances) != 0 || len(vectors[4].Instances) != 2 {
				t.Errorf("got %v", vectors)
			}
			if text := told(); !strings.Contains(text, "the hub is hanging up") || !strings.Contains(text, "malformed") {
				t.Errorf("the service was told %s", text)
			}
		})
	}
}

func TestALateReplyIsNotTakenForTheNext(t *testing.T) {
	h, release := startHub(t, shortTempDir(t), services.Limits{}), make(chan struct{})
	h.play(t, greeting("shop", ""), soundScript(), func(request pdu.Type) {
		if request == pdu.TypeFetch {
			<-release
		}
	})
	leaves := h.awaitLeaves(t, "hub.shop")
	if v := h.fetch(services.Call{Deadline: time.Now().Add(time.Millisecond)}, leaves...)[0]; v.Code != pcp.ErrAgain {
		t.Errorf("a late fetch gives %v", v)
	}
	close(release)
	pcplab.Eventually(t, func() error {
		h.Leaves(h.call(), "hub")
		if v := h.fetch(h.call(), leaves...)[0]; len(v.Instances) != 2 {
			return fmt.Errorf("a later one gives %v", v)
		}
		return nil
	})
}

type logWriter chan string

func (w logWriter) Write(p []byte) (int, error) {
	w <- string(p)
	return len(p), nil
}

func (w logWriter) await(t *testing.T, want string) {
	t.Helper()
	for timeout := time.After(pcplab.Timeout); ; {
		select {
		case line := <-w:
			if strings.Contains(line, want) {
				return
			}
		case <-timeout:
			t.Fatalf("the service never logged %q", want)
		}
	}
}

func TestAServiceIsToldOfLimits(t *testing.T) {
	h := startHub(t, shortTempDir(t), services.Limits{ReplyBytes: 100_000, User: quota.Amount{quota.Connections: 1}})
	start := func() logWriter {
		var reg pmda.Registry
		for _, size := range []int{50_000, 500_000} {
			pcplab.Check(t, reg.Register(pmda.Func(pmda.Metric{Name: fmt.Sprint("n", size)}, func() string { return strings.Repeat("x", size) })))
		}
		log := make(logWriter, 100)
		agent := pmda.Agent{Name: "shop", Addr: h.path, Timeout: pcplab.Timeout, Logger: slog.New(slog.NewTextHandler(log, nil))}
		var publishing sync.WaitGroup
		publishing.Go(func() { _ = agent.Publish(t.Context(), &reg) })
		t.Cleanup(publishing.Wait)
		return log
	}
	log, leaves := start(), h.awaitLeaves(t, "hub.shop")
	if v := h.fetch(h.call(), leaves[1])[0]; v.Code != pcp.ErrTooBig {
		t.Errorf("a large reply gives %v", v)
	}
	log.await(t, "over 100000 bytes")
	if samples, err := h.fetch(h.call(), leaves[0])[0].Samples(pcp.TypeString); err != nil || len(samples) != 1 || len(samples[0].Value.String()) != 50_000 {
		t.Errorf("the next reply gives %d values, %v", len(samples), err)
	}
	start().await(t, "limit of 1 connections")
}

func TestTheSocketNeedsAFolderOfItsOwn(t *testing.T) {
	for want, prepare := range map[string]func(dir string) error{
		"also holds pmcd.socket": func(dir string) error { return os.WriteFile(filepath.Join(dir, "pmcd.socket"), nil, 0o644) },
		"other users can write":  func(dir string) error { return os.Chmod(dir, 0o777) },
		"another process is listening": func(dir string) error {
			l, err := Listen(filepath.Join(dir, "socket"), quiet)
			t.Cleanup(func() { l.Close() })
			return err
		},
	} {
		dir := shortTempDir(t)
		pcplab.Check(t, prepare(dir))
		if _, err := Listen(filepath.Join(dir, "socket"), quiet); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever a service sends, what the hub gives out agrees with its descriptors.
func FuzzService(f *testing.F) {
	s := soundScript()
	for _, replica := range []string{"", "a"} {
		f.Add(greeting("shop", replica), s.description, s.result, s.rows, s.labels)
	}
	dir := shortTempDir(f)
	f.Fuzz(func(t *testing.T, greeting, description, result, rows, labels []byte) {
		stream := bytes.NewReader(greeting)
		if _, err := publish.ReadHello(stream); err != nil {
			return
		}
		if _, err := pdu.ReadCreds(stream); err != nil || stream.Len() > 0 {
			return
		}
		h, asked, ended := startHub(t, dir, services.Limits{}), make(chan struct{}, 100), make(chan struct{})
		told := h.play(t, greeting, script{description, result, rows, labels}, func(pdu.Type) {
			select {
			case asked <- struct{}{}:
			default:
			}
		})
		go func() {
			told()
			close(ended)
		}()
		// A service that is not ready is asked a second time.
		for up := false; !up && len(asked) < 2; time.Sleep(50 * time.Microsecond) {
			select {
			case <-ended:
				return
			default:
				up = slices.ContainsFunc(h.Statuses(), func(s services.Status) bool { return s.Replicas > 0 })
			}
		}
		leaves := h.Leaves(h.call(), "hub")
		for _, v := range h.fetch(h.call(), leaves...) {
			if err := checkValues(h, v); err != nil {
				t.Error(err)
			}
		}
		for _, s := range h.Statuses() {
			if strings.Contains(s.LastError, "internal error") {
				t.Error(s.LastError)
			}
		}
	})
}

func checkValues(h hub, v *pdu.Vector) error {
	desc, descErr := h.Desc(v.PMID)
	sent, err := pdu.Decode(pdu.Append(nil, 0, &pdu.Result{Vectors: []*pdu.Vector{v}}))
	if err = errors.Join(descErr, err); err != nil {
		return err
	}
	samples, err := sent.(*pdu.Result).Vectors[0].Samples(desc.Type)
	seen := map[int32]bool{}
	for _, s := range samples {
		found, _ := h.Instances(h.call(), pcp.InstanceQuery{InDom: desc.InDom, ID: s.Instance})
		if single := desc.InDom == pcp.NullInDom; seen[s.Instance] || single != (s.Instance == pcp.NoInstance) || !single && len(found) != 1 {
			return fmt.Errorf("%v does not fit %+v", v, desc)
		}
		seen[s.Instance] = true
	}
	h.Labels(h.call(), pcp.Subject{Level: pcp.LevelInstances, InDom: desc.InDom})
	return err
}
