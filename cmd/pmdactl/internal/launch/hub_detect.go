package launch

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// A pipeOrHub is the stream to a program that may be a pipe agent or a service
// that publishes. The stream becomes whichever the program speaks on first.
type pipeOrHub struct {
	pipe   io.ReadWriteCloser
	cancel context.CancelFunc
	chosen func() (io.ReadWriter, net.Conn) // waits; the connection is nil unless a service has dialled
	hub    *hub                             // may be read once chosen has returned
}

// offerHub listens where the started program will look for a hub, as well as reading its pipe.
func (a *Agent) offerHub(pipe io.ReadWriteCloser) io.ReadWriteCloser {
	// This is the default socket in the sandbox. It is given up before the handshake
	// ends, so that pmdahub, if that is the program, can listen there afterwards.
	dir := filepath.Join(a.sandbox.tmpDir(), "hub")
	if os.Mkdir(dir, 0o755) != nil {
		return pipe // An earlier run of the program made the folder, so it is a hub itself.
	}
	listener, err := listenAsHub(filepath.Join(dir, "hub.socket"))
	if err != nil {
		_ = os.Remove(dir)
		return pipe // With --hub, the user gets this error.
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &pipeOrHub{pipe: pipe, cancel: cancel, hub: a.newHub(a.privateHubSocket())}
	exited := a.process.exited
	s.chosen = sync.OnceValues(func() (io.ReadWriter, net.Conn) {
		waiting, stopWaiting := context.WithCancel(ctx)
		defer stopWaiting()
		output, peeked := bufio.NewReader(pipe), make(chan struct{})
		go func() {
			defer close(peeked)
			// A PDU begins with a zero. Text may be a service's log, or an agent's mistake.
			if first, err := output.Peek(1); err == nil && first[0] != 0 {
				time.AfterFunc(pmcd.HandshakeLimit, stopWaiting)
			} else {
				stopWaiting()
			}
		}()
		conn, err := s.hub.admit(waiting, listener, exited)
		_ = os.Remove(dir)
		if err == nil {
			_ = pipe.Close() // What the service prints still reaches its log.
			return conn, conn
		}
		<-peeked
		return struct {
			io.Reader
			io.Writer
		}{output, pipe}, nil
	})
	return s
}

func (s *pipeOrHub) Read(p []byte) (int, error) {
	stream, _ := s.chosen()
	return stream.Read(p)
}

func (s *pipeOrHub) Write(p []byte) (int, error) {
	stream, _ := s.chosen()
	return stream.Write(p)
}

func (s *pipeOrHub) Close() error {
	s.cancel()
	err := s.pipe.Close()
	if _, conn := s.chosen(); conn != nil {
		return conn.Close()
	}
	return err
}

// detectedHub returns the hub that a service has dialled, or nil. The handshake must be over.
func (s *pipeOrHub) detectedHub() *hub {
	if _, conn := s.chosen(); conn != nil {
		return s.hub
	}
	return nil
}
