package launch

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/fakeagent"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// Under the name pmdafake, the test binary is an agent.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "pmdafake" {
		actAsAgent(os.Args[1:])
		syscall.Exit(0) // os.Exit would wait a second for the race detector
	}
	m.Run()
}

func actAsAgent(args []string) {
	fmt.Fprintf(os.Stderr, "args %q\n", args)
	var stream io.ReadWriteCloser = pipes{in: os.Stdout, out: os.Stdin}
	for i, arg := range args {
		switch arg {
		case "crash":
			_ = os.WriteFile("fake.log", []byte("no licence\n"), 0o644)
			syscall.Exit(3)
		case "chatter":
			fmt.Println("starting up now")
		case "complain":
			fmt.Print(args[i+1])
			syscall.Exit(4)
		case "linger":
			child := exec.Command("sleep", "600")
			child.ExtraFiles = []*os.File{must(os.OpenFile(args[i+1], os.O_WRONLY, 0))}
			_ = child.Start()
			defer time.Sleep(time.Hour)
		case "read":
			path := strings.TrimPrefix(strings.TrimPrefix(args[i+1], "--file="), "-f")
			fmt.Fprintf(os.Stderr, "read %s\n", must(os.ReadFile(path)))
		case "remember":
			state := must(os.OpenFile(filepath.Join(os.Getenv("PCP_VAR_DIR"), "config/pmda/400.7"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644))
			fmt.Fprint(state, "run ")
		case "listen":
			stream = must(must(net.Listen("unix", args[i+1])).Accept())
		}
	}
	fakeagent.New().Serve(stream)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// fakeDir returns an agent's directory with the given files in it.
func fakeDir(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "fake")
	pcplab.Check(t, errors.Join(os.Mkdir(dir, 0o755), os.Symlink(must(os.Executable()), filepath.Join(dir, "pmdafake"))))
	for name, text := range files {
		pcplab.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

func open(t *testing.T, agent string, o Options) *Agent {
	t.Helper()
	o.Handshake, o.Timeout = time.Minute, time.Minute
	a, err := Open(t.Context(), agent, o)
	pcplab.Check(t, err)
	t.Cleanup(func() { pcplab.Check(t, a.Close()) })
	return a
}

func identify(t *testing.T, agent string, o Options) (id Identity, err error) {
	t.Helper()
	err = With(t.Context(), agent, o, func(a *Agent, c *pmcd.Client) (err error) {
		id, err = a.Identify(t.Context(), c)
		return err
	})
	return id, err
}

func TestDiagnoseMakesNoErrorOfNone(t *testing.T) {
	t.Parallel()
	a := open(t, fakeDir(t, nil), Options{})
	_, err := a.Client(t.Context(), nil)
	pcplab.Check(t, err)
	a.process.Signal(syscall.SIGKILL)
	if !a.process.Wait(pcplab.Timeout) {
		t.Fatal("the agent does not end")
	}
	pcplab.Check(t, a.Diagnose(nil))
}

func TestStateLastsUntilClose(t *testing.T) {
	t.Parallel()
	a := open(t, fakeDir(t, nil), Options{Args: []string{"remember"}})
	for range 2 {
		c, err := a.Client(t.Context(), nil)
		pcplab.Check(t, err)
		if id, err := a.Identify(t.Context(), c); err != nil || id.Name != "fake" || id.Domain != 400 || !slices.Equal(pmns.Names(id.Names), []string{"fake"}) {
			t.Errorf("got %+v, %v", id, err)
		}
		a.Stop()
	}
	if state := must(os.ReadFile(filepath.Join(a.StateDir(), "400.7"))); string(state) != "run run " {
		t.Errorf("the state is %q", state)
	}
	pcplab.Check(t, a.Close())
	if _, err := os.Stat(filepath.Dir(a.sandbox.BinDir())); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("after Close: %v", err)
	}
}

func TestProgramsStartAsPMCDWouldStartThem(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows pmcd's user")
	}
	daemon := pcplab.NewUnprivilegedTree(t).Start(t, pcplab.Config{Self: true})
	for _, setting := range daemon.Env() {
		if name, value, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "PCP_") || strings.HasPrefix(name, "PMCD_") {
			t.Setenv(name, value)
		}
	}
	a := open(t, fakeDir(t, nil), Options{})
	must(a.Client(t.Context(), nil))
	if uid := proc.Process(a.process.PID()).Status().Owner.Uid; int(uid) != daemon.UID() {
		t.Errorf("the agent has the user id %d, want %d", uid, daemon.UID())
	}
}

func TestStopEndsChildrenToo(t *testing.T) {
	t.Parallel()
	fifo := filepath.Join(t.TempDir(), "fifo")
	pcplab.Check(t, syscall.Mkfifo(fifo, 0o600))
	released := make(chan error)
	go func() {
		_, err := os.ReadFile(fifo) // until no process holds it
		released <- err
	}()
	a := open(t, fakeDir(t, nil), Options{Args: []string{"linger", fifo}})
	must(a.Client(t.Context(), nil))
	if !a.Stop() {
		t.Error("Stop did not report the kill")
	}
	select {
	case err := <-released:
		pcplab.Check(t, err)
	case <-time.After(pcplab.Timeout):
		t.Error("the agent's child lives on")
	}
}

func TestStaticNames(t *testing.T) {
	t.Parallel()
	dir := fakeDir(t, map[string]string{
		"domain.h": "\ufeff/* ours */\r\n #define FAKE  400 \r\n",
		"pmns":     "fake {\n total FAKE:0:0\n disk FAKE:*:*\n}\n",
		"Install":  "iam=fake\nipc_prot=\"binary notready\"\n",
	})
	for domain, want := range map[int]int{0: 400, 77: 77} {
		a := open(t, dir, Options{Domain: domain})
		if ns := a.namespace(); !slices.Equal(ns.Static, []pcp.Leaf{{Name: "fake.total", PMID: pcp.NewPMID(want, 0, 0)}}) || !slices.Equal(ns.Dynamic, []string{"fake.disk"}) {
			t.Errorf("the namespace is %+v", ns)
		}
		conn := must(a.Start(t.Context()))
		if _, err := conn.NewClient(nil).Desc(t.Context(), fakeagent.Count); !errors.Is(err, pcp.ErrAgain) {
			t.Errorf("an agent installed with notready gave %v", err)
		}
		if log := a.Log(); log != fmt.Sprintf(`args ["-d" "%d"]`, want) {
			t.Errorf("the log is %s", log)
		}
	}
}

func TestRelativePathsInArguments(t *testing.T) {
	dir := fakeDir(t, map[string]string{"near": "near"})
	pcplab.Check(t, os.WriteFile(filepath.Join(dir, "../far"), []byte("far"), 0o644))
	t.Chdir(dir)
	a := open(t, ".", Options{Args: []string{"read", "near", "read", "--file=./near", "read", "-f../far"}})
	must(a.Client(t.Context(), nil))
	if log := a.Log(); !strings.Contains(log, `["read" "near" "read" "--file=./near"`) || !strings.HasSuffix(log, "read near\nread near\nread far") {
		t.Errorf("the log is %s", log)
	}
	pcplab.Check(t, a.Close())
	must(os.Stat("near"))
}

func TestSockets(t *testing.T) {
	t.Parallel()
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	go func() {
		if conn, err := l.Accept(); err == nil {
			fakeagent.New().Serve(conn)
		}
	}()
	for agent, o := range map[string]Options{
		fmt.Sprint("inet:", l.Addr().(*net.TCPAddr).Port): {},
		fakeDir(t, nil): {Args: []string{"listen", "s"}, Socket: "unix:s"},
	} {
		if id, err := identify(t, agent, o); err != nil || len(id.Metrics) != 3 {
			t.Errorf("%s: got %+v, %v", agent, id, err)
		}
	}
}

func TestErrorsSayWhatToDo(t *testing.T) {
	t.Parallel()
	dir := fakeDir(t, map[string]string{"symbolic": "fake {\n a FAKE:0:0\n}\n"})
	broken := fakeDir(t, map[string]string{"go.mod": "module broken\n", "main.go": "package main\nfunc main() { oops }\n"})
	library := fakeDir(t, map[string]string{"go.mod": "module library\n", "lib.go": "package library\n"})
	for _, tc := range []struct {
		agent string
		o     Options
		want  string
	}{
		{filepath.Join(dir, "absent"), Options{}, "does not exist"},
		{filepath.Join(dir, "symbolic"), Options{}, "chmod +x"},
		{t.TempDir(), Options{}, "neither Go files nor"},
		{broken, Options{}, "main.go:2:15"},
		{library, Options{}, "is a library"},
		{"inet:99999", Options{}, "neither a port"},
		{"unix:" + filepath.Join(dir, "absent"), Options{}, "start the agent first"},
		{"unix:" + filepath.Join(dir, "absent"), Options{Args: []string{"-v"}}, "running already"},
		{dir, Options{PMNS: filepath.Join(dir, "symbolic")}, "give the domain with --domain"},
		{dir, Options{Args: []string{"crash"}}, "exit status 3\nThe agent's log:\n  args [\"crash\"]\n  no licence"},
		{dir, Options{Args: []string{"chatter"}}, `"starting up now": standard output carries the protocol`},
		{dir, Options{Args: []string{"complain", "no"}}, "]\n  no"},
		{dir, Options{Args: []string{"complain", strings.Repeat("usage ", 20) + "\nthe last line\n"}}, " \n  the last line"},
		{dir, Options{Args: []string{"listen", "s"}, Handshake: 50 * time.Millisecond}, "--socket"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			t.Parallel()
			if _, err := identify(t, tc.agent, tc.o); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestDiagnoseKeepsTheCause(t *testing.T) {
	t.Parallel()
	a := open(t, fakeDir(t, nil), Options{Args: []string{"crash"}})
	if _, err := a.Start(t.Context()); !errors.Is(a.Explain(err), pmcd.ErrGone) {
		t.Errorf("got %v", a.Explain(err))
	}
}

func TestOnlyTheDomainsOwnFilesAreCopied(t *testing.T) {
	host := t.TempDir()
	ids := filepath.Join(host, "config/pmda")
	pcplab.Check(t, errors.Join(os.MkdirAll(ids, 0o755),
		os.WriteFile(ids+"/400.7", []byte("ours"), 0o640), os.WriteFile(ids+"/40.7", []byte("another's"), 0o644),
		os.WriteFile(host+"/private", []byte("secret"), 0o600), os.Symlink(host+"/private", ids+"/400.8")))
	t.Setenv("PCP_VAR_DIR", host)
	a := open(t, fakeDir(t, nil), Options{IDsOf: 400, Domain: 401})
	copies := must(filepath.Glob(a.StateDir() + "/*"))
	if !slices.Equal(copies, []string{a.StateDir() + "/401.7"}) || string(must(os.ReadFile(copies[0]))) != "ours" {
		t.Errorf("the sandbox has %q", copies)
	}
}
