package faults

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// awaitHangUp returns what the agent sent before it closed the connection.
func awaitHangUp(t *testing.T, conn net.Conn) []byte {
	t.Helper()
	data, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the agent did not hang up")
	}
	return data
}

func TestStrangersComeFirst(t *testing.T) {
	t.Parallel()
	eachSocket(t, func(t *testing.T, tree *pcplab.Tree, a address) {
		t.Helper()
		log := a.embed(t, tree, newRegistry(t))
		silent, browser := a.dial(t), a.dial(t)
		_, err := io.WriteString(browser, "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
		pcplab.Check(t, err)
		awaitHangUp(t, browser)
		awaitText(t, log.String, "not pmcd")
		for range 200 {
			a.dial(t)
		}

		config := a.config()
		config.Options = []string{"-q", "3"} // as usual, and less than a silent peer is given
		daemon := tree.Start(t, config)
		number(t, daemon, "faulty.pid")
		awaitHangUp(t, silent)
		wantDrops(t, daemon, 0)
		if lines := strings.Count(log.String(), "\n"); lines > 10 {
			t.Errorf("%d lines of log", lines)
		}
	})
}

func TestWhatTheSocketPathHolds(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	a := newAddress(t, tree, pmda.Unix)
	wantRefusal := func(path, cause string) {
		t.Helper()
		out, err := tree.Run(pcplab.Build(t, faultyPackage), "-u", path)
		if err == nil {
			t.Errorf("an agent started at %s", path)
		}
		wantText(t, out, path, cause)
	}

	pcplab.Check(t, a.launch(t, tree).Kill())
	_, err := os.Lstat(a.addr) // stale now
	pcplab.Check(t, err)
	live := a.launch(t, tree)

	wantRefusal(a.addr, "another process is listening")
	if pid := number(t, tree.Start(t, a.config()), "faulty.pid"); pid != live.PID() {
		t.Errorf("process id %d; want %d", pid, live.PID())
	}

	file := tree.WriteFile(t, "notes", "precious")
	wantRefusal(file, "not a socket")
	if text, err := os.ReadFile(file); string(text) != "precious" {
		t.Errorf("the file holds %q, %v", text, err)
	}
}
