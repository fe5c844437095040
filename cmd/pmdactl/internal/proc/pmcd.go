package proc

import (
	"cmp"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/pmdago/pmda/internal/host/transport"
)

// An Endpoint is an address at which pmcd may listen, in the form that net.Dial takes.
type Endpoint struct{ Network, Address string }

// Endpoints returns where the pmcd may be whose settings get looks up. The default
// port is never among them, as the pmcd there could be another installation's.
func Endpoints(get func(setting string) string) []Endpoint {
	var found []Endpoint
	socket, ports := get("PMCD_SOCKET"), get("PMCD_PORT")
	if socket != "" || ports == "" {
		found = append(found, Endpoint{"unix", cmp.Or(socket, filepath.Join(get("PCP_RUN_DIR"), "pmcd.socket"))})
	}
	for port := range strings.SplitSeq(ports, ",") {
		if port = strings.TrimSpace(port); port != "" {
			found = append(found, Endpoint{"tcp", net.JoinHostPort("127.0.0.1", port)})
		}
	}
	return found
}

// Listener returns the process that listens at e, or 0. On a TCP port it finds only a pmcd.
func (e Endpoint) Listener() Process {
	if e.Network == "unix" {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: e.Address})
		if err != nil {
			return 0
		}
		defer conn.Close()
		peer, _ := transport.PeerOf(conn) // Its id is 0 after an error.
		return Process(peer.PID)
	}
	_, port, _ := strings.Cut(e.Address, ":")
	pmcds := slices.DeleteFunc(All(), func(p Process) bool { return !p.IsPMCD() })
	for inode, a := range Process(os.Getpid()).socketsIn("tcp") {
		for _, p := range pmcds {
			if a.Addr == port && p.sockets()[inode] {
				return p
			}
		}
	}
	return 0
}

// FindPMCD returns the pmcd that listens at one of [Endpoints], or 0.
func FindPMCD(get func(setting string) string) Process {
	for _, e := range Endpoints(get) {
		if p := e.Listener(); p.IsPMCD() {
			return p
		}
	}
	return 0
}

// AgentStarter returns the user as whom that pmcd would now start an agent, if
// that is not root and this process is. Through pmdaroot, and while pmcd itself
// starts, agents start as root. Otherwise they start as pmcd's user.
func AgentStarter(get func(setting string) string) *syscall.Credential {
	if _, err := os.Lstat(get("PCP_PMCDCONF_PATH")); err != nil || os.Geteuid() != 0 {
		return nil
	}
	pmcd := FindPMCD(get)
	if owner := pmcd.Status().Owner; owner.Uid != 0 && !usesPmdaroot(pmcd) {
		return &owner
	}
	return nil
}

// usesPmdaroot reports whether pmcd has pmdaroot start its agents. A line in
// pmcd.conf is not enough, as pmcd must have connected while it was root, to start an agent.
func usesPmdaroot(pmcd Process) bool {
	all := All()
	i := slices.IndexFunc(all, func(p Process) bool { return p.isNamed("pmdaroot") && p.Parent() == pmcd })
	return i >= 0 && slices.ContainsFunc(all, func(agent Process) bool { return agent.Parent() == all[i] })
}

// PCPEnviron returns the part of our environment that PCP's programs need. The rest may hold secrets.
func PCPEnviron() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !slices.ContainsFunc([]string{"PCP_", "PMCD_", "PATH=", "LD_LIBRARY_PATH="}, func(prefix string) bool {
			return strings.HasPrefix(entry, prefix)
		})
	})
}
