package connect

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/internal/host/account"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestRootIsDroppedOnEveryThread(t *testing.T) {
	t.Parallel()
	nobody, err := account.Lookup("nobody")
	if err != nil || os.Geteuid() != 0 {
		t.Skip("needs root, and a user called nobody")
	}
	for _, how := range []string{"flag", "pcp.conf", "environment"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			tree := pcplab.NewTree(t)
			addr, log := local.newAddr(t, tree), tree.Path("agent.log")
			cmd := tree.Command(t.Context(), pcplab.Build(t, simplePackage), "-u", addr, "-l", log)
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Groups: []uint32{0, 4242}}}
			owned := []string{log, addr}
			switch how {
			case "flag":
				cmd.Args, owned = append(cmd.Args, "-Unobody"), owned[:1] // the socket is PCP's user's
			case "pcp.conf":
				cmd.Env = append(cmd.Env, "PCP_CONF="+tree.WriteFile(t, "other.conf", readFile(t, tree.Conf())+"PCP_USER=nobody\n"))
			default:
				cmd.Env = append(cmd.Env, "PCP_USER=nobody")
			}
			agent, err := tree.Launch(cmd)
			pcplab.Check(t, err)
			local.await(t, addr)
			checkSimple(t, tree.Start(t, simpleConfig(local.line(addr))))

			threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", agent.PID()))
			if len(threads) < 2 {
				t.Errorf("threads: %v", threads)
			}
			for _, thread := range threads {
				wantText(t, strings.Join(strings.Fields(readFile(t, thread)), " "),
					fmt.Sprintf("Uid: %[1]d %[1]d %[1]d %[1]d Gid: %[2]d %[2]d %[2]d %[2]d ", nobody.UID, nobody.GID),
					fmt.Sprintf("Groups: %d N", nobody.GID))
			}
			for _, path := range owned {
				var file unix.Stat_t
				if err := unix.Stat(path, &file); err != nil || int(file.Uid) != nobody.UID {
					t.Errorf("%s has owner %d, %v", path, file.Uid, err)
				}
			}
		})
	}
}

// The C library's name service is real here, and has an account that /etc/passwd lacks.
func TestUserKnownOnlyToTheNameService(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewUnprivilegedTree(t)
	wrapper, err := tree.PCP.Library("libnss_wrapper.so")
	pcplab.Check(t, err)
	addr := local.newAddr(t, tree)
	cmd := tree.Command(t.Context(), pcplab.Build(t, simplePackage), "-u", addr, "-l-")
	cmd.Env = append(cmd.Env, "PCP_USER=remote", "LD_PRELOAD="+wrapper,
		"NSS_WRAPPER_PASSWD="+tree.WriteFile(t, "passwd", "remote:x:41000:42000::/:/bin/false\n"),
		"NSS_WRAPPER_GROUP="+tree.WriteFile(t, "group", "remote:x:42000:\nwatchers:x:43000:remote\n"))
	agent, err := tree.Launch(cmd)
	pcplab.Check(t, err)
	local.await(t, addr)
	checkSimple(t, tree.Start(t, simpleConfig(local.line(addr))))

	wantText(t, strings.Join(strings.Fields(readFile(t, fmt.Sprintf("/proc/%d/status", agent.PID()))), " "),
		"Uid: 41000 41000 41000 41000 Gid: 42000 42000 42000 42000 ", "Groups: 42000 43000 N")
	var socket unix.Stat_t
	if err := unix.Stat(addr, &socket); err != nil || socket.Uid != 41000 {
		t.Errorf("the socket has owner %d, %v", socket.Uid, err)
	}
}

func TestRootIsNeverKeptUnasked(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	tree := pcplab.NewTree(t)
	tree.Setenv("PCP_USER", "no-such-user")
	addr := local.newAddr(t, tree)
	out, err := tree.Run(pcplab.Build(t, simplePackage), "-u", addr, "-l-")
	if exitCode(err) != 1 {
		t.Errorf("exit: %v", err)
	}
	wantText(t, out, "no-such-user", "no such user", "-U root")

	tree.Background(t, pcplab.Build(t, simplePackage), "-u", addr, "-l-", "-U", "root")
	local.await(t, addr)
	checkSimple(t, tree.Start(t, simpleConfig(local.line(addr))))
}

func TestStartedOnATerminal(t *testing.T) {
	t.Parallel()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("no terminals here: %v", err)
	}
	defer screen.Close()
	pcplab.Check(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	pcplab.Check(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	pcplab.Check(t, err)

	cmd := bareCommand(t, simplePackage)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	if err := cmd.Run(); exitCode(err) != 1 {
		t.Errorf("exit: %v", err)
	}
	pcplab.Check(t, terminal.Close())
	shown, _ := io.ReadAll(screen) // it ends with EIO
	wantText(t, string(shown), "started by pmcd", "pmdactl run")
	if left, _ := os.ReadDir(cmd.Dir); len(left) > 0 || strings.Contains(string(shown), "\x00") {
		t.Errorf("it left %v behind and printed %q", left, shown)
	}
}
