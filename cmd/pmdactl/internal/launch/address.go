package launch

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// An address is where an agent listens.
type address struct{ network, target string }

// IsAddress reports whether agent names a socket rather than a program: it is
// unix:PATH, inet:PORT, ipv6:PORT, or the path of a socket.
func IsAddress(agent string) bool {
	if info, err := os.Stat(agent); err == nil {
		return info.Mode().Type() == fs.ModeSocket
	}
	kind, _, found := strings.Cut(agent, ":")
	return found && (kind == "unix" || kind == "inet" || kind == "ipv6")
}

// parseAddress takes no host name, because pmcd too reaches agents only on loopback.
func parseAddress(s string) (*address, error) {
	kind, rest, _ := strings.Cut(s, ":")
	switch {
	case !IsAddress(s):
		return nil, fmt.Errorf("%q is not unix:PATH, inet:PORT or ipv6:PORT", s)
	case kind == "inet" || kind == "ipv6":
		port, err := net.LookupPort("tcp", rest)
		if err != nil || port == 0 {
			return nil, fmt.Errorf("%s: %q is neither a port from 1 to 65535 nor a service name", s, rest)
		}
		if kind == "inet" {
			return &address{"tcp", fmt.Sprintf("127.0.0.1:%d", port)}, nil
		}
		return &address{"tcp", fmt.Sprintf("[::1]:%d", port)}, nil
	case kind != "unix":
		rest = s
	case rest == "":
		return nil, fmt.Errorf("%s lacks the socket's path", s)
	}
	return &address{"unix", rest}, nil
}

// from resolves a relative path as a process in dir would.
func (a *address) from(dir string) *address {
	if a.network != "unix" || filepath.IsAbs(a.target) {
		return a
	}
	return &address{a.network, filepath.Join(dir, a.target)}
}

func (a *address) dial(ctx context.Context, limit time.Duration) (net.Conn, error) {
	return (&net.Dialer{Timeout: limit}).DialContext(ctx, a.network, a.target)
}

// await dials until the process p listens, exits or runs out of time.
func (a *address) await(ctx context.Context, p *process, limit time.Duration) (net.Conn, error) {
	deadline := time.Now().Add(limit)
	for {
		conn, err := a.dial(ctx, limit)
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) || p.wait(10*time.Millisecond) {
			return conn, err
		}
	}
}
