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
	return found && isKind(kind)
}

func isKind(word string) bool { return word == "unix" || word == "inet" || word == "ipv6" }

// SplitAddress returns the kind of an address, which is "unix", "inet" or "ipv6", and its path or port.
func SplitAddress(s string) (kind, where string, err error) {
	kind, where, _ = strings.Cut(s, ":")
	switch {
	case !IsAddress(s) || isKind(kind) && where == "":
		return "", "", fmt.Errorf("%q is not unix:PATH, inet:PORT or ipv6:PORT", s)
	case !isKind(kind):
		return "unix", s, nil
	}
	return kind, where, nil
}

// parseAddress takes no host name, because pmcd too reaches agents only on loopback.
// A relative path is from dir.
func parseAddress(s, dir string) (*address, error) {
	kind, where, err := SplitAddress(s)
	if err != nil {
		return nil, err
	}
	if kind == "unix" {
		if !filepath.IsAbs(where) {
			where = filepath.Join(dir, where)
		}
		return &address{"unix", where}, nil
	}
	port, err := net.LookupPort("tcp", where)
	switch {
	case err != nil || port == 0:
		return nil, fmt.Errorf("%s: %q is neither a port from 1 to 65535 nor a service name", s, where)
	case kind == "inet":
		return &address{"tcp", fmt.Sprintf("127.0.0.1:%d", port)}, nil
	}
	return &address{"tcp", fmt.Sprintf("[::1]:%d", port)}, nil
}

func (a *address) dial(ctx context.Context, limit time.Duration) (net.Conn, error) {
	return (&net.Dialer{Timeout: limit}).DialContext(ctx, a.network, a.target)
}
