package faults

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// frame returns a PDU that claims the given length, or its true one for 0.
func frame(length uint32, kind pdu.Type, body ...uint32) []byte {
	if length == 0 {
		length = uint32(pdu.HeaderSize + 4*len(body))
	}
	var out []byte
	for _, word := range append([]uint32{length, uint32(kind), 0}, body...) {
		out = binary.BigEndian.AppendUint32(out, word)
	}
	return out
}

func TestMalformedRequests(t *testing.T) {
	t.Parallel()
	const (
		many, negative = 1<<31 - 1, 1<<32 - 1
		maxRequest     = 4 << 20
		refused        = true // with an error; otherwise the connection is closed
	)
	tree := pcplab.NewTree(t)
	a := newAddress(t, tree, pmda.Unix)
	agent := a.launch(t, tree)
	daemon := tree.Start(t, a.config())
	before := number(t, daemon, "faulty.allocated")

	for name, tt := range map[string]struct {
		request []byte
		refused bool
	}{
		"half a header":     {frame(0, pdu.TypeFetch)[:6], !refused},
		"half a body":       {frame(maxRequest, pdu.TypeFetch, 0, 0), !refused},
		"under a header":    {frame(8, pdu.TypeFetch), !refused},
		"oversized":         {frame(maxRequest+1, pdu.TypeFetch), !refused},
		"two gigabytes":     {frame(many, pdu.TypeFetch), !refused},
		"negative length":   {frame(negative, pdu.TypeFetch), !refused},
		"unknown type":      {frame(0, 0x7fff, 1), !refused},
		"no body":           {frame(0, pdu.TypeDescRequest), refused},
		"count of ids":      {frame(0, pdu.TypeFetch, 0, 0, 0, many, 1), refused},
		"negative count":    {frame(0, pdu.TypeFetch, 0, 0, 0, negative), refused},
		"length of a name":  {frame(0, pdu.TypeInstanceRequest, 1, 0, 0, negative, many), refused},
		"count of names":    {frame(0, pdu.TypeNames, many, 0, many), refused},
		"count of values":   {frame(0, pdu.TypeResult, 0, 0, 1, 1, many, 0), refused},
		"offset of a value": {frame(0, pdu.TypeResult, 0, 0, 1, 1, 1, 1, negative, many), refused},
		"count of profiles": {frame(0, pdu.TypeProfile, 0, 0, many, 0), !refused}, // which has no answer
	} {
		conn := a.dial(t)
		hello := pdu.Append(nil, 0, &pdu.Creds{Version: pdu.Version})
		_, err := conn.Write(append(hello, tt.request...))
		pcplab.Check(t, err)
		_, err = io.ReadFull(conn, hello)
		pcplab.Check(t, err)
		_ = conn.(*net.UnixConn).CloseWrite() // the agent may have hung up already
		reply := awaitHangUp(t, conn)
		isError := len(reply) == 16 && pdu.PDU(reply).Type() == pdu.TypeError && reply[12] >= 0x80
		if isError != tt.refused || !tt.refused && len(reply) > 0 {
			t.Errorf("%s: reply %x", name, reply)
		}
	}

	if grown := number(t, daemon, "faulty.allocated") - before; grown > 2*maxRequest {
		t.Errorf("the agent allocated %d bytes", grown)
	}
	if log := agent.Output(); strings.Contains(log, "goroutine ") {
		t.Errorf("the agent panicked:\n%s", log)
	}
	wantDrops(t, daemon, 0)
}

func TestOversizedValue(t *testing.T) {
	t.Parallel()
	const longest = 16_777_210
	text := strings.Repeat("x", 1<<24+10)
	sized := func(name string, n int) pmda.Source {
		return pmda.Func(pmda.Metric{Name: name}, func() string { return text[:n] })
	}
	c, log := serve(t, sized("faulty.fits", longest), sized("faulty.over", longest+1), sized("faulty.wraps", len(text)),
		pmda.Func(pmda.Metric{Name: "faulty.nul"}, func() string { return "cut\x00here" }))
	c.awaitCodes(t, map[string]pcp.Error{"faulty.pid": 0, "faulty.over": pcp.ErrTooBig, "faulty.wraps": pcp.ErrTooBig})
	wantText(t, log.String(), "faulty.over", "faulty.wraps")
	if out, _ := c.daemon.Run("pminfo", "-f", "faulty.nul"); strings.Contains(out, `"cut"`) {
		t.Errorf("a string was cut at its NUL:\n%s", out)
	}
	pcplab.Eventually(t, func() error {
		samples, err := c.Samples(t.Context(), c.desc(t, "faulty.fits"))
		if err == nil {
			if got, _ := pcp.As[string](samples[0].Value); got != text[:longest] {
				t.Errorf("the longest string came back with %d bytes", len(got))
			}
		}
		return err
	})
}

func TestOversizedLabelSets(t *testing.T) {
	t.Parallel()
	numbered := func(n int) (labels pcp.Labels) {
		for i := range n {
			labels = append(labels, pcp.NewLabel(fmt.Sprint("l", i), i))
		}
		return labels
	}
	c, log := serve(t, &pmda.Table[pcp.Labels]{
		InDom: &pmda.InDom{Name: "faulty.row"},
		Collect: func(_ context.Context, rows *pmda.Rows[pcp.Labels]) error {
			rows.AddID(0, "many", numbered(255))
			rows.AddID(1, "fits", numbered(254))
			rows.AddID(2, "long", pcp.Labels{pcp.NewLabel("text", strings.Repeat("x", 1<<16))})
			return nil
		},
		Labels:  func(labels pcp.Labels) pcp.Labels { return labels },
		Columns: []pmda.Column[pcp.Labels]{pmda.Col(pmda.Metric{Name: "faulty.labels"}, func(l pcp.Labels) int { return len(l) })},
	})
	var sets []pdu.LabelSet
	pcplab.Eventually(t, func() (err error) {
		sets, err = c.Labels(t.Context(), pcp.Subject{Level: pcp.LevelInstances, InDom: c.desc(t, "faulty.labels").InDom})
		return err
	})
	if len(sets) != 3 || sets[0].Code >= 0 || len(sets[1].Index) != 254 || sets[2].Code >= 0 {
		t.Errorf("label sets: %.300v", sets)
	}
	wantText(t, log.String(), "label set failed")
	wantText(t, c.daemon.Await(t, "value 254", "pminfo", "-fl", "faulty.labels"), `"l7":7`)
}

func TestUnusableStateDirectory(t *testing.T) {
	t.Parallel()
	const warning = "will not be kept"
	for _, fault := range []string{"missing", "read-only", "full"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			tree := pcplab.NewTree(t)
			a := newAddress(t, tree, pmda.Unix)
			cmd := tree.Command(t.Context(), pcplab.Build(t, faultyPackage), a.flag(), "-l-")
			cmd.Env = append(cmd.Env, "TMPDIR="+tree.Path("absent")) // No directory can stand in either.
			switch fault {
			case "missing":
				cmd.Args = append(cmd.Args, "-state", tree.Path("absent"))
			case "read-only":
				pcplab.Check(t, os.Chmod(tree.StateDir(), 0o555))
				if os.Geteuid() == 0 {
					needNobody(t)
					cmd.Args = append(cmd.Args, "-U", "nobody")
				}
			default:
				cmd.Args = append(cmd.Args, "-disk-full")
			}
			var log logBuffer // a pipe, which a full disk does not stop
			cmd.Stdout, cmd.Stderr = &log, &log
			agent, err := tree.Launch(cmd)
			pcplab.Check(t, err)
			a.dial(t)
			daemon := tree.Start(t, a.config())
			for range 5 { // each fetch has a new instance to save
				number(t, daemon, "faulty.churn")
			}
			wantDrops(t, daemon, 0)
			pcplab.Check(t, agent.Stop())
			if n := strings.Count(log.String(), warning); n != 1 {
				t.Errorf("%d warnings in:\n%s", n, &log)
			}
		})
	}
}
