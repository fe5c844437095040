package transport

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// The test runs again in a user namespace that maps nobody. There, the process
// itself and its peer both have the overflow id, though they could be anybody.
func TestUnmappedPeersAreUnknown(t *testing.T) {
	const inside = "TRANSPORT_TEST_SOCKET_DIR"
	if dir := os.Getenv(inside); dir != "" {
		checkUnmappedPeers(t, dir)
		return
	}
	if mapsEveryUser() && IsUnmapped(overflowUID()) {
		t.Error("outside a user namespace, the overflow id is a real user")
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), inside+"="+socketDir(t))
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}
	out, err := cmd.StdoutPipe()
	must(t, err)
	if err := cmd.Start(); err != nil {
		t.Skipf("no user namespaces here: %v", err)
	}
	lines := bufio.NewReader(out)
	for {
		line, err := lines.ReadString('\n')
		addr, ok := strings.CutPrefix(strings.TrimSpace(line), "dial ")
		if !ok {
			rest, _ := io.ReadAll(lines)
			if err := cmd.Wait(); err != nil || !strings.HasPrefix(line, "PASS") {
				t.Fatalf("%v\n%s%s", err, line, rest)
			}
			return
		}
		must(t, err)
		dial(t, addr, "")
	}
}

func checkUnmappedPeers(t *testing.T, dir string) {
	t.Helper()
	overflow := strconv.Itoa(overflowUID())
	for network, addr := range map[string]string{"unix": dir + "/s", "tcp": "127.0.0.1:0"} {
		socket, err := net.Listen(network, addr)
		must(t, err)
		fmt.Println("dial", socket.Addr())
		conn, err := socket.Accept()
		must(t, err, socket.Close())

		byDefault, err1 := newAllowedUsers(nil, overflow)
		other, err2 := newAllowedUsers([]string{"0"}, "")
		named, err3 := newAllowedUsers([]string{overflow}, "")
		must(t, err1, err2, err3)
		wantError(t, byDefault.check(conn), "cannot tell its user", "outside this user namespace")
		wantError(t, other.check(conn), "cannot tell its user", "outside this user namespace")
		must(t, named.check(conn), conn.Close())
	}
}
