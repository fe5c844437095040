package proc

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestProcessIsReadUntilItEnds(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	pcplab.Check(t, err)
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "echo; read line", "-l", "first", "--log=last", "")
	cmd.Dir, cmd.Env = dir, []string{"NAME=a=b"}
	input, err := cmd.StdinPipe()
	pcplab.Check(t, err)
	output, err := cmd.StdoutPipe()
	pcplab.Check(t, err)
	pcplab.Check(t, cmd.Start())
	_, err = output.Read(make([]byte, 1)) // The kernel shows the arguments only once the program runs.
	pcplab.Check(t, err)

	p := Process(cmd.Process.Pid)
	if got := p.Args(); !slices.Equal(got, cmd.Args) {
		t.Errorf("Args = %q, want %q", got, cmd.Args)
	}
	if got, want := p.PathOption("-l", "--log"), filepath.Join(dir, "last"); got != want {
		t.Errorf("PathOption = %q, want %q", got, want)
	}
	if got := p.Getenv("NAME") + p.Getenv("NAM"); got != "a=b" {
		t.Errorf("Getenv = %q", got)
	}
	if s := p.Status(); s.Name != "sh" || int(s.Owner.Uid) != os.Getuid() {
		t.Errorf("the status is %+v", s)
	}
	if p.Parent() != Process(os.Getpid()) || p.IsPMCD() || !slices.Contains(All(), p) {
		t.Errorf("Parent = %d, IsPMCD = %t, All = %v", p.Parent(), p.IsPMCD(), All())
	}

	input.Close()
	_ = cmd.Wait() // The shell fails, as it has read no line.
	for _, p := range []Process{p, 0} {
		if p.Args() != nil || p.Status().Name != "" || p.Parent() != 0 || p.BoundAddresses() != nil {
			t.Errorf("something is known about %d: %q, %v", p, p.Args(), p.Status())
		}
	}
}

func TestOnlyListeningSocketsAreBound(t *testing.T) {
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	pcplab.Check(t, err)
	defer tcp.Close()
	client, err := net.Dial("tcp", tcp.Addr().String())
	pcplab.Check(t, err)
	defer client.Close()
	path := filepath.Join(t.TempDir(), "a b")
	unix, err := net.Listen("unix", path)
	pcplab.Check(t, err)
	defer unix.Close()

	self := Process(os.Getpid())
	port := func(a net.Addr) BoundAddress { return BoundAddress{"tcp", strconv.Itoa(a.(*net.TCPAddr).Port)} }
	bound := self.BoundAddresses()
	if !slices.Contains(bound, port(tcp.Addr())) || !slices.Contains(bound, BoundAddress{"unix", path}) || slices.Contains(bound, port(client.LocalAddr())) {
		t.Errorf("got %v, want %v and %s but not %v", bound, tcp.Addr(), path, client.LocalAddr())
	}
	if got := (Endpoint{"unix", path}).Listener(); got != self {
		t.Errorf("the listener is %d, want %d", got, self)
	}
	if got := FindPMCD(func(name string) string { return map[string]string{"PMCD_SOCKET": path}[name] }); got != 0 {
		t.Errorf("%d passes for a pmcd", got)
	}
}
