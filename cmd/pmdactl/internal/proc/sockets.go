package proc

import (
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
func (p Process) BoundAddresses() []BoundAddress {
	open := map[string]bool{}
	descriptors, _ := os.ReadDir(p.path("fd"))
	for _, fd := range descriptors {
		target, _ := os.Readlink(p.path("fd/" + fd.Name()))
		open[target] = true
	}
	var bound []BoundAddress
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6", "unix"} {
		text, _ := os.ReadFile(p.path("net/" + table))
		for line := range strings.Lines(string(text)) {
			network := strings.TrimSuffix(table, "6")
			if addr, inode := parseSocket(network, line); addr != "" && open["socket:["+inode+"]"] {
				bound = append(bound, BoundAddress{network, addr})
			}
		}
	}
	return bound
}

// parseSocket reads a line of a table in /proc/net. The address is empty unless the socket listens.
func parseSocket(network, line string) (addr, inode string) {
	f := strings.Fields(line)
	if network == "unix" {
		const stateColumn, inodeColumn, pathColumn, unconnected = 5, 6, 7, "01"
		if len(f) <= pathColumn || f[stateColumn] != unconnected || strings.HasPrefix(f[pathColumn], about.SocketPrefix) {
			return "", ""
		}
		return strings.Join(f[pathColumn:], " "), f[inodeColumn]
	}
	const localColumn, stateColumn, inodeColumn, listening, unconnected = 1, 3, 9, "0A", "07"
	if len(f) <= inodeColumn || network == "tcp" && f[stateColumn] != listening || network == "udp" && f[stateColumn] != unconnected {
		return "", ""
	}
	_, hex, _ := strings.Cut(f[localColumn], ":")
	port, _ := strconv.ParseUint(hex, 16, 16)
	return strconv.FormatUint(port, 10), f[inodeColumn]
}
