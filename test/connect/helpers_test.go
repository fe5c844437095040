package connect

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const (
	simplePackage = "./examples/simple"
	byHandPackage = "./test/connect/byhand"
)

// A socket is one way for pmcd to dial an agent.
type socket struct {
	kind, flag string // in pmcd.conf, and on the agent's command line
	host       string // empty for unix
}

var (
	inet    = socket{"inet", "-i", "127.0.0.1"}
	ipv6    = socket{"ipv6", "-6", "::1"}
	local   = socket{"unix", "-u", ""}
	sockets = []socket{inet, ipv6, local}
)

func (s socket) newAddr(t *testing.T, tree *pcplab.Tree) string {
	t.Helper()
	if s == local {
		return tree.Path("agent.socket")
	}
	return strconv.Itoa(pcplab.Port(t))
}

// line returns the pmcd.conf line of simple on this socket.
func (s socket) line(addr string, command ...string) string {
	return strings.Join(append([]string{"simple 253 socket", s.kind, addr}, command...), " ")
}

func (s socket) dial(addr string) (net.Conn, error) {
	if s == local {
		return net.Dial("unix", addr)
	}
	return net.Dial("tcp", net.JoinHostPort(s.host, addr))
}

// await waits for a listener, which thereby also meets a peer that is not pmcd.
func (s socket) await(t *testing.T, addr string) {
	t.Helper()
	pcplab.Eventually(t, func() error {
		conn, err := s.dial(addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func simpleConfig(line string) pcplab.Config {
	return pcplab.Config{
		Agents: []string{line},
		Roots:  []string{pcplab.Dynamic("simple", 253)},
		IPv6:   strings.Contains(line, "socket ipv6"),
	}
}

// checkSimple checks that pmcd serves the simple agent in both directions.
func checkSimple(t *testing.T, pmcd *pcplab.PMCD) {
	t.Helper()
	pmcd.Await(t, "value", "pminfo", "-f", "simple.numfetch")
	pmcd.Output(t, "pmstore", "simple.numfetch", "41")
	wantText(t, pmcd.Output(t, "pminfo", "-dfm", "simple.numfetch", "simple.color"),
		"PMID: 253.0.0", "value 42\n", `inst [0 or "red"] value 1`, `inst [2 or "blue"] value 201`)
	if n := pmcd.Drops("simple"); n != 0 {
		t.Errorf("pmcd dropped the agent %d times", n)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	pcplab.Check(t, err)
	return string(data)
}

// bareCommand prepares an agent to run in an empty folder, with no setting of PCP's.
func bareCommand(t *testing.T, pkg string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), pcplab.Build(t, pkg), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PCP_VAR_DIR=" + cmd.Dir, "TMPDIR=" + t.TempDir(), "PCP_USER=" + strconv.Itoa(os.Getuid())}
	return cmd
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		return -1
	}
	return 0
}
