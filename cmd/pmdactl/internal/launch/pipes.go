package launch

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch/sandbox"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// pipes is our end of an agent's standard input and output.
type pipes struct {
	in  io.WriteCloser
	out io.ReadCloser
}

func (p pipes) Read(b []byte) (int, error)  { return p.out.Read(b) }
func (p pipes) Write(b []byte) (int, error) { return p.in.Write(b) }
func (p pipes) Close() error                { return errors.Join(p.in.Close(), p.out.Close()) }

func (a *Agent) startOnPipes(env ...string) (io.ReadWriteCloser, error) {
	stdin, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	out, stdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, in.Close())
	}
	defer stdout.Close()
	if err := a.startProcess(sandbox.Command{Env: env, Stdin: stdin, Stdout: stdout}); err != nil {
		return nil, errors.Join(err, in.Close(), out.Close())
	}
	// The log is opened now, as the relay may outlast the sandbox.
	log, err := a.sandbox.OpenLog()
	if err != nil {
		return nil, errors.Join(err, in.Close(), out.Close())
	}
	received, relayed := io.Pipe()
	drained := make(chan struct{})
	a.drained = drained
	go func() {
		defer close(drained)
		defer relayed.Close()
		defer out.Close()
		defer log.Close()
		relay(relayed, bufio.NewReader(out), log)
	}()
	return pipes{in, received}, nil
}

// relay passes an agent's standard output to w. From the first byte that is
// not part of a PDU, it also adds the output to the log, even once w is closed.
func relay(w io.Writer, output *bufio.Reader, log io.Writer) {
	const headerSize, maxText = 12, 1 << 20
	for {
		// A PDU starts with its length and then its type, whose upper half is zero. Text has no zeros.
		head, err := output.Peek(6)
		if err != nil || binary.BigEndian.Uint16(head[4:]) != 0 || binary.BigEndian.Uint32(head) < headerSize {
			break
		}
		if _, err := io.CopyN(w, output, int64(binary.BigEndian.Uint32(head))); err != nil {
			return
		}
	}
	text := io.TeeReader(io.LimitReader(output, maxText), log)
	_, _ = io.Copy(w, text) // This fails when the reader of w gives up on the text.
	_, _ = io.Copy(io.Discard, text)
}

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
	private := a.newHub(a.sandbox.Path(privateHubSocket))
	listener, err := listenAsHub(private.socket)
	if err != nil {
		return a.startOnPipes() // With --hub, the user gets this error.
	}
	pipe, err := a.startOnPipes(about.TrialHubVariable + "=" + private.socket)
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
		if conn, err := private.admit(waiting, listener); err == nil {
			s.hub = private
			s.cancel()
			return conn
		}
		<-peeked
		return pipes{in: pipe, out: io.NopCloser(output)}
	})
	return s, nil
}
