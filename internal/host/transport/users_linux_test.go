package transport

import (
	"errors"
	"net"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/internal/host/account"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const otherUser = 12345

// asOtherUser runs f on a thread whose files and sockets are otherUser's.
func asOtherUser(t *testing.T, f func()) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	must(t, unix.Setfsgid(otherUser), unix.Setfsuid(otherUser))
	defer func() { must(t, unix.Setfsuid(0), unix.Setfsgid(0)) }()
	f()
}

func TestBothWaysToFindATCPUser(t *testing.T) {
	for _, kind := range []Kind{Inet, IPv6} {
		l := listen(t, Options{Kind: kind})
		peer := dial(t, l.String(), "")
		local, remote := unmap(peer.LocalAddr().(*net.TCPAddr).AddrPort()), unmap(peer.RemoteAddr().(*net.TCPAddr).AddrPort())
		var listed tcpSocket
		err := errPeerGone
		for try := 0; err != nil && try < 10; try++ { // the table shifts while others open sockets
			listed, err = searchProcNet(local, remote)
		}
		must(t, err)
		if uid, err := listed.owner(); uid != os.Geteuid() || err != nil {
			t.Errorf("%v: owner %d, %v", kind, uid, err)
		}
		if asked, err := askSockDiag(local, remote); err != nil {
			t.Logf("no sock_diag here: %v", err)
		} else if asked != listed {
			t.Errorf("sock_diag says %+v, and /proc %+v", asked, listed)
		}

		// What is left of a closed socket must not pass for root's.
		must(t, peer.(*net.TCPConn).CloseWrite(), peer.Close())
		if uid, err := tcpOwner(local, remote); !errors.Is(err, errPeerGone) {
			t.Errorf("%v: closed socket has owner %d, %v", kind, uid, err)
		}
	}
}

func TestAnotherUserOnTCP(t *testing.T) {
	l := listen(t, Options{Kind: Inet})
	var peer net.Conn
	asOtherUser(t, func() { peer = dial(t, l.String(), "P") })
	_, err := awaitRefusal(t, l, peer)
	wantError(t, err, "user id 12345 is not allowed")

	l = listen(t, Options{Kind: Inet, Owner: "12345"})
	asOtherUser(t, func() { dial(t, l.String(), "P") })
	accept(t, l)
}

func TestAllowedUsersCanOpenTheSocket(t *testing.T) {
	dir := socketDir(t)
	must(t, os.Chmod(dir, 0o755))
	if errors.Is(unix.Setxattr(dir, "system.posix_acl_default", encodeACL(nil), 0), unix.ENOTSUP) {
		t.Skip("the file system has no ACLs")
	}
	must(t, unix.Removexattr(dir, "system.posix_acl_default"))
	listen(t, Options{Kind: Unix, Addr: dir + "/closed"})
	listen(t, Options{Kind: Unix, Addr: dir + "/open", AllowUsers: []string{"12345", "12345", "7"}})
	if info, err := os.Stat(dir + "/open"); err != nil || info.Mode().Perm() != socketMode {
		t.Errorf("the ACL changed the mode: %v, %v", info, err)
	}
	asOtherUser(t, func() {
		dial(t, dir+"/open", "")
		if _, err := net.Dial("unix", dir+"/closed"); !errors.Is(err, os.ErrPermission) {
			t.Errorf("a user who is not allowed: %v", err)
		}
	})
}

func FuzzParseSocketLine(f *testing.F) {
	f.Add("0: 0100007F:1B58 0100007F:D431 01 00000000:00000000 00:00000000 00000000 1000 0 4242 1")
	f.Add("1: 00000000000000000000000001000000:1B58 00:0 06 0 0 0 0 0 0")
	f.Add("sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid timeout inode")
	f.Fuzz(func(t *testing.T, line string) {
		if s, ok := parseSocketLine(line); ok && (!s.local.IsValid() || !s.remote.IsValid()) {
			t.Errorf("%q gave %+v", line, s)
		}
	})
}

func TestAllowedUserKnownOnlyToTheNameService(t *testing.T) {
	wrapper, err := pcplab.Need(t).Library("libnss_wrapper.so")
	pcplab.Check(t, err)
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/passwd", []byte("remote:x:12345:1::/:/bin/false\n"), 0o600),
		os.WriteFile(dir+"/group", []byte("watchers:x:43000:\n"), 0o600))
	t.Setenv("LD_PRELOAD", wrapper)
	t.Setenv("NSS_WRAPPER_PASSWD", dir+"/passwd")
	t.Setenv("NSS_WRAPPER_GROUP", dir+"/group")
	if gid, err := account.GID("watchers"); gid != 43000 || err != nil {
		t.Errorf("the group has id %d, %v", gid, err)
	}
	for _, o := range []Options{{Kind: Inet, AllowUsers: []string{"remote"}}, {Kind: Inet, Owner: "remote"}} {
		l := listen(t, o)
		asOtherUser(t, func() { dial(t, l.String(), "P") })
		accept(t, l)
	}
}
