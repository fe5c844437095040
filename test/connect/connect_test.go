package connect

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestConnectThenDeclare(t *testing.T) {
	t.Parallel()
	program := pcplab.Build(t, byHandPackage)
	config := func(line string) pcplab.Config {
		return pcplab.Config{Agents: []string{line}, Roots: []string{pcplab.Dynamic("byhand", 77)}, IPv6: true}
	}
	t.Run("pipe", func(t *testing.T) {
		t.Parallel()
		pmcd := pcplab.Start(t, config(pcplab.Pipe("byhand", 77, program, "-greeting", "hi")))
		wantText(t, pmcd.Output(t, "pminfo", "-fm", "byhand"), "PMID: 77.", `value "hi"`)
		wantText(t, pmcd.Log(), "second call: pmda: connect on pipe", "called already")
	})
	for _, s := range sockets {
		t.Run(s.kind, func(t *testing.T) {
			t.Parallel()
			tree := pcplab.NewTree(t)
			addr := s.newAddr(t, tree)
			agent := tree.Background(t, program, s.flag+addr, "--greeting=hi", "-d77")
			s.await(t, addr)
			pmcd := tree.Start(t, config("byhand 77 socket "+s.kind+" "+addr))
			wantText(t, pmcd.Output(t, "pminfo", "-fm", "byhand"), "PMID: 77.", `value "hi"`)
			wantText(t, agent.Await(t, "called already"), s.kind+" "+addr)
			pcplab.Check(t, errors.Join(pmcd.Stop(), agent.Wait()))
		})
	}
}

func newAgent(t *testing.T, io pmda.IO, addr string) *pmda.Agent {
	t.Helper()
	return &pmda.Agent{Name: "here", Domain: 78, IO: io, Addr: addr, StateDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
}

func TestDeclareThenConnect(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	var reg pmda.Registry
	pcplab.Check(t, reg.Register(pmda.Func(pmda.Metric{Name: "here.answer"}, func() int { return 42 })))
	agent := newAgent(t, pmda.Unix, local.newAddr(t, tree))
	served := make(chan error, 1)
	go func() {
		waiting, cancel := context.WithCancel(t.Context())
		conn, err := agent.Connect(waiting)
		cancel() // it bounds only the wait
		if err == nil {
			err = conn.Serve(t.Context(), &reg)
		}
		served <- err
	}()
	local.await(t, agent.Addr)
	if info, err := os.Stat(agent.Addr); err != nil || info.Mode() != fs.ModeSocket|0o660 {
		t.Errorf("the socket: %v, %v", info, err)
	}
	pmcd := tree.Start(t, pcplab.Config{Agents: []string{"here 78 socket unix " + agent.Addr}, Roots: []string{pcplab.Dynamic("here", 78)}})
	wantText(t, pmcd.Output(t, "pminfo", "-f", "here"), "value 42")
	pcplab.Check(t, errors.Join(pmcd.Stop(), <-served))
}

func TestConnectErrors(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	pcplab.Check(t, err)
	defer taken.Close()
	dir := t.TempDir()
	for _, tt := range []struct {
		io          pmda.IO
		addr, cause string
		is          error
	}{
		{pmda.Inet, strconv.Itoa(taken.Addr().(*net.TCPAddr).Port), "address already in use", syscall.EADDRINUSE},
		{pmda.Inet, "no-such-service", "unknown service", nil},
		{pmda.IPv6, "70000", "not a port number", nil},
		{pmda.IPv6, "", "a port number or service name is needed", nil},
		{pmda.Unix, dir + "/" + strings.Repeat("x", 108), "too long", nil},
		{pmda.Unix, dir + "/a/b", "no such file", fs.ErrNotExist},
		{pmda.IO(9), "", "unknown", nil},
	} {
		agent := newAgent(t, tt.io, tt.addr)
		for range 2 { // a failed call does not count as the first
			_, err := agent.Connect(t.Context())
			if err == nil || tt.is != nil && !errors.Is(err, tt.is) {
				t.Fatalf("%v %s: %v; want %v", tt.io, tt.addr, err, tt.is)
			}
			wantText(t, err.Error(), tt.io.String(), tt.addr, tt.cause)
		}
	}
}

func TestNoPermission(t *testing.T) {
	t.Parallel()
	cmd := bareCommand(t, byHandPackage, "-u", "closed/s")
	pcplab.Check(t, os.Mkdir(cmd.Dir+"/closed", 0o500))
	if os.Geteuid() == 0 {
		// The program may lie where only root can reach it, so it changes user itself.
		cmd.Args = append(cmd.Args, "-U", "nobody", "-unprivileged")
	}
	out, err := cmd.CombinedOutput()
	if exitCode(err) != 1 {
		t.Errorf("exit: %v", err)
	}
	wantText(t, string(out), "closed/s", "permission denied")
}

func TestConnectNamesAStrangerWhenItGivesUp(t *testing.T) {
	t.Parallel()
	agent := newAgent(t, pmda.Inet, strconv.Itoa(pcplab.Port(t)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	agent.Logger = slog.New(slog.NewTextHandler(writerFunc(cancel), nil)) // give up at the first refusal
	failed := make(chan error)
	go func() {
		_, err := agent.Connect(ctx)
		failed <- err
	}()
	var stranger net.Conn
	pcplab.Eventually(t, func() (err error) {
		stranger, err = inet.dial(agent.Addr)
		return err
	})
	defer stranger.Close()
	_, err := io.WriteString(stranger, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
	pcplab.Check(t, err)
	if err = <-failed; !errors.Is(err, context.Canceled) {
		t.Fatalf("Connect: %v", err)
	}
	wantText(t, err.Error(), agent.Addr, "not pmcd")
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestPipePeerIsNotPMCD(t *testing.T) {
	t.Parallel()
	silent, keepOpen, err := os.Pipe()
	pcplab.Check(t, err)
	defer silent.Close()
	defer keepOpen.Close()
	for cause, stdin := range map[string]io.Reader{
		"not pmcd":          strings.NewReader("some text that is no handshake\n"),
		"EOF":               strings.NewReader(""),
		"deadline exceeded": silent,
	} {
		cmd := bareCommand(t, byHandPackage)
		if cmd.Stdin = stdin; stdin == silent {
			cmd.Args = append(cmd.Args, "-wait=10ms")
		}
		var stderr strings.Builder
		cmd.Stderr = &stderr
		if err := cmd.Run(); exitCode(err) != 1 {
			t.Errorf("exit: %v", err)
		}
		wantText(t, stderr.String(), "standard input", cause)
	}
}
