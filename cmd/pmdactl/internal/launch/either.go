package launch

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// A pipeOrHub is the stream to a program that may be a pipe agent or a service that
// publishes. It becomes whichever the program speaks on first. That is decided in
// the first read, so that the wait counts as the handshake's.
type pipeOrHub struct {
	chosen func() io.ReadWriteCloser
	cancel func() // ends the wait
	hub    *hub   // set by chosen, if a service has dialled
}

func (s *pipeOrHub) Read(p []byte) (int, error)  { return s.chosen().Read(p) }
func (s *pipeOrHub) Write(p []byte) (int, error) { return s.chosen().Write(p) }

func (s *pipeOrHub) Close() error {
	s.cancel()
	return s.chosen().Close()
}

// startOnPipesOrHub listens as a hub, as well as reading the program's pipe.
func (a *Agent) startOnPipesOrHub() (io.ReadWriteCloser, error) {
	offered := a.newHub(a.sandbox.Path(privateHubSocket))
	listener, err := listenAsHub(offered.socket)
	if err != nil {
		return a.startOnPipes() // With --hub, the user gets this error.
	}
	pipe, err := a.startOnPipes(about.TrialHubVariable + "=" + offered.socket)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	waiting, stopWaiting := context.WithCancel(context.Background())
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
	a.process.AfterExit(stopWaiting)
	s := &pipeOrHub{cancel: func() {
		stopWaiting()
		_ = pipe.Close() // What a service prints still reaches its log.
	}}
	s.chosen = sync.OnceValue(func() io.ReadWriteCloser {
		if conn, err := offered.admit(waiting, listener); err == nil {
			s.hub = offered
			s.cancel()
			return conn
		}
		<-peeked
		return pipes{in: pipe, out: io.NopCloser(output)}
	})
	return s, nil
}
