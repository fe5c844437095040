package proc

import (
	"bufio"
	"iter"
	"os"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/about"
)

// A BoundAddress is where a socket waits for others.
type BoundAddress struct {
	Network string // "tcp", "udp" or "unix"
	Addr    string // a port, a path, or an abstract name that starts with @
}

// BoundAddresses returns the addresses on which the process listens, but for an agent's diagnostic socket.
func (p Process) BoundAddresses() (bound []BoundAddress) {
	unknown := p.sockets()
	for _, table := range []string{"unix", "udp", "udp6", "tcp", "tcp6"} {
		for inode, a := range p.socketsIn(table) {
			if unknown[inode] && a.Addr != "" {
				bound = append(bound, a)
			}
			if delete(unknown, inode); len(unknown) == 0 {
				return bound
			}
		}
	}
	return bound
}

// sockets returns the inodes of the sockets that the process has open.
func (p Process) sockets() map[string]bool {
	inodes := map[string]bool{}
	descriptors, _ := os.ReadDir(p.path("fd"))
	for _, fd := range descriptors {
		target, _ := os.Readlink(p.path("fd/" + fd.Name()))
		if inode, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
			inodes[strings.TrimSuffix(inode, "]")] = true
		}
	}
	return inodes
}

// socketsIn yields the inodes and addresses in a table of the process's network. For TCP's connections,
// which follow its listeners, the kernel searches a very large table. So this reads only a line ahead.
func (p Process) socketsIn(table string) iter.Seq2[string, BoundAddress] {
	return func(yield func(string, BoundAddress) bool) {
		file, err := os.Open(p.path("net/" + table))
		if err != nil {
			return
		}
		defer file.Close()
		const tcpLineLength = 150
		lines, network := bufio.NewScanner(file), strings.TrimSuffix(table, "6")
		lines.Buffer(make([]byte, tcpLineLength), bufio.MaxScanTokenSize)
		for lines.Scan() {
			if addr, inode := parseSocket(network, lines.Text()); !yield(inode, BoundAddress{network, addr}) {
				return
			}
		}
	}
}

// parseSocket reads a line of a table in /proc/net. The address is empty unless the socket listens.
func parseSocket(network, line string) (addr, inode string) {
	f := append(strings.Fields(line), make([]string, 10)...) // Any column may be missing.
	if network == "unix" {
		const stateColumn, inodeColumn, pathColumn, unconnected = 5, 6, 7, "01"
		if f[stateColumn] == unconnected && !strings.HasPrefix(f[pathColumn], about.SocketPrefix) {
			addr = strings.TrimSpace(strings.Join(f[pathColumn:], " "))
		}
		return addr, f[inodeColumn]
	}
	const localColumn, stateColumn, inodeColumn, listening, unconnected = 1, 3, 9, "0A", "07"
	if network == "tcp" && f[stateColumn] == listening || network == "udp" && f[stateColumn] == unconnected {
		_, hex, _ := strings.Cut(f[localColumn], ":")
		port, _ := strconv.ParseUint(hex, 16, 16)
		addr = strconv.FormatUint(port, 10)
	}
	return addr, f[inodeColumn]
}
