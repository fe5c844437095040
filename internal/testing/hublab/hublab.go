// Package hublab puts pmdahub behind a private pmcd, on a private socket.
package hublab

import (
	"net"
	"path/filepath"
	"testing"

	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// Socket returns the path of the tree's hub, and has the programs that start in the
// tree from now on use it.
func Socket(tree *pcplab.Tree) string {
	socket := filepath.Join(tree.Get("PCP_TMP_DIR"), "hub", "hub.socket")
	tree.Setenv(publish.SocketVariable, socket)
	return socket
}

// Config builds the hub, and returns a pmcd that runs it with args on the tree's
// [Socket], and that a pmlogger can record.
func Config(t testing.TB, tree *pcplab.Tree, args ...string) pcplab.Config {
	t.Helper()
	const domain = 470
	line := pcplab.Pipe("hub", domain, pcplab.Build(t, "./cmd/pmdahub"), append([]string{"--listen", Socket(tree)}, args...)...)
	return pcplab.Config{Agents: []string{line}, Roots: []string{pcplab.Dynamic("hub", domain)}, Self: true}
}

// PID returns the id of the process that listens on the tree's [Socket].
func PID(tree *pcplab.Tree) (int, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: Socket(tree)})
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	peer, err := transport.PeerOf(conn)
	return peer.PID, err
}
