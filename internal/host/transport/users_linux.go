package transport

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func unixPeerUser(fd int) (int, error) {
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(cred.Uid), nil
}

var errPeerGone = errors.New("it has already closed the connection")

// A tcpSocket is the kernel's record of one end of a connection.
type tcpSocket struct {
	local, remote netip.AddrPort
	state         uint8
	uid           uint32
	inode         uint64
}

// owner refuses a socket that its process has closed: the kernel reports
// those as root's, while the bytes written to them can still be read.
func (s tcpSocket) owner() (int, error) {
	const established = 1
	if s.state != established || s.inode == 0 {
		return 0, errPeerGone
	}
	return int(s.uid), nil
}

// tcpOwner returns the user who owns the socket that is bound to local and
// connected to remote. It asks over netlink, which takes constant time, and
// searches /proc where a sandbox or the kernel's configuration rules that out.
func tcpOwner(local, remote netip.AddrPort) (int, error) {
	socket, diagErr := askSockDiag(local, remote)
	if diagErr == nil {
		return socket.owner()
	}
	socket, err := searchProcNet(local, remote)
	if err != nil {
		return 0, fmt.Errorf("%w (sock_diag: %w)", err, diagErr)
	}
	return socket.owner()
}

// The messages of sock_diag(7).
type (
	diagID struct {
		LocalPort, RemotePort [2]byte // big-endian
		Local, Remote         [16]byte
		Interface             uint32
		Cookie                [2]uint32
	}
	diagRequest struct {
		Header                          unix.NlMsghdr
		Family, Protocol, Extensions, _ uint8
		States                          uint32
		ID                              diagID
	}
	diagReply struct {
		Header              unix.NlMsghdr
		Family, State, _, _ uint8
		ID                  diagID
		_, _, _, UID, Inode uint32
	}
)

func newDiagRequest(local, remote netip.AddrPort) diagRequest {
	const all = ^uint32(0)
	r := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: all}
	r.Header = unix.NlMsghdr{Len: uint32(binary.Size(r)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if local.Addr().Is4() {
		r.Family = unix.AF_INET
	}
	r.ID.Cookie = [2]uint32{all, all}
	binary.BigEndian.PutUint16(r.ID.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(r.ID.RemotePort[:], remote.Port())
	copy(r.ID.Local[:], local.Addr().AsSlice())
	copy(r.ID.Remote[:], remote.Addr().AsSlice())
	return r
}

func askSockDiag(local, remote netip.AddrPort) (tcpSocket, error) {
	// The kernel answers before sendto returns, so there is never a reason to wait.
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return tcpSocket{}, err
	}
	defer unix.Close(fd)
	request, err := binary.Append(nil, binary.NativeEndian, newDiagRequest(local, remote))
	if err != nil {
		return tcpSocket{}, err
	}
	if err := unix.Sendto(fd, request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return tcpSocket{}, err
	}
	answer := make([]byte, 1024)
	n, err := unix.Read(fd, answer)
	if err != nil {
		return tcpSocket{}, err
	}
	var reply diagReply
	if _, err := binary.Decode(answer[:n], binary.NativeEndian, &reply); err != nil || reply.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
		return tcpSocket{}, errors.New("no such socket")
	}
	return tcpSocket{local: local, remote: remote, state: reply.State, uid: reply.UID, inode: uint64(reply.Inode)}, nil
}

// searchProcNet looks in both tables, as an IPv6 socket can dial an IPv4 address.
func searchProcNet(local, remote netip.AddrPort) (tcpSocket, error) {
	socket, err := searchSocketTable("/proc/self/net/tcp", local, remote)
	if err == nil {
		return socket, nil
	}
	socket, err6 := searchSocketTable("/proc/self/net/tcp6", local, remote)
	if errors.Is(err6, fs.ErrNotExist) {
		return socket, err
	}
	return socket, err6
}

func searchSocketTable(path string, local, remote netip.AddrPort) (tcpSocket, error) {
	table, err := os.Open(path)
	if err != nil {
		return tcpSocket{}, err
	}
	defer table.Close()
	lines := bufio.NewScanner(table)
	for lines.Scan() {
		if s, ok := parseSocketLine(lines.Text()); ok && s.local == local && s.remote == remote {
			return s, nil
		}
	}
	if err := lines.Err(); err != nil {
		return tcpSocket{}, err
	}
	return tcpSocket{}, errPeerGone
}

func parseSocketLine(line string) (s tcpSocket, ok bool) {
	fields := strings.Fields(line)
	if len(fields) < 10 {
		return s, false
	}
	local, localOK := parseSocketAddr(fields[1])
	remote, remoteOK := parseSocketAddr(fields[2])
	state, stateErr := strconv.ParseUint(fields[3], 16, 8)
	uid, uidErr := strconv.ParseUint(fields[7], 10, 32)
	inode, inodeErr := strconv.ParseUint(fields[9], 10, 64)
	s = tcpSocket{local: local, remote: remote, state: uint8(state), uid: uint32(uid), inode: inode}
	return s, localOK && remoteOK && errors.Join(stateErr, uidErr, inodeErr) == nil
}

// parseSocketAddr reads ADDRESS:PORT in hexadecimal. The address is printed as
// 32-bit words in the host's byte order.
func parseSocketAddr(field string) (netip.AddrPort, bool) {
	addrHex, portHex, _ := strings.Cut(field, ":")
	raw, addrErr := hex.DecodeString(addrHex)
	port, portErr := strconv.ParseUint(portHex, 16, 16)
	for word := raw; len(word) >= 4; word = word[4:] {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	addr, ok := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port)), ok && addrErr == nil && portErr == nil
}
