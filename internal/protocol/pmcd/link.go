// Package pmcd speaks PCP's protocol from the asking side. [Connect] plays pmcd
// to an agent, and [Dial] reaches a real pmcd; both lead to a [Client].
//
// A request that the peer refuses returns a [pcp.Error]. One that ends the
// connection returns a [*DropError], and so does every request after it.
package pmcd

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// How long a stock pmcd waits for an agent.
const (
	HandshakeLimit = 3 * time.Second
	AnswerLimit    = 5 * time.Second
)

// The causes of a [DropError], beside [pdu.ErrMalformed] and a context's error.
var (
	ErrLate      = errors.New("no answer")
	ErrGone      = errors.New("the connection was closed")
	ErrNotPDU    = errors.New("output that is no PDU")
	ErrOutOfStep = errors.New("out of step")
	ErrFatalCode = errors.New("an error code that pmcd takes for a broken connection")
)

// A DropError says why a connection was given up.
type DropError struct {
	During string // "handshake", or the type of the request
	Cause  error
}

func (e *DropError) Error() string { return e.During + ": " + e.Cause.Error() }

// Unwrap returns the cause.
func (e *DropError) Unwrap() error { return e.Cause }

// A Trace sees each PDU as it is sent or received. Calls do not overlap.
type Trace func(sent bool, p pdu.PDU)

// A link carries PDUs within time limits. Its owner's lock guards err and all sending
// and receiving.
type link struct {
	stream   io.ReadWriteCloser
	trace    Trace
	incoming chan pdu.PDU // closed once readErr is set
	readErr  error
	closed   chan struct{}
	closing  sync.Once
	err      error // why the link was dropped
}

func newLink(stream io.ReadWriteCloser, trace Trace) *link {
	// Reading ahead lets a peer on an unbuffered stream send what nobody asked for, so that it is noticed.
	const readAhead = 16
	if trace == nil {
		trace = func(bool, pdu.PDU) {}
	}
	l := &link{stream: stream, trace: trace, incoming: make(chan pdu.PDU, readAhead), closed: make(chan struct{})}
	go l.read()
	return l
}

func (l *link) read() {
	defer close(l.incoming)
	src := bufio.NewReaderSize(l.stream, 64<<10)
	for {
		var p pdu.PDU
		if p, l.readErr = readPDU(src); l.readErr != nil {
			return
		}
		select {
		case l.incoming <- p:
		case <-l.closed:
			l.readErr = ErrGone
			return
		}
	}
}

// readPDU checks the header before it waits for the body, unlike [pdu.Reader],
// so that a stray print is quoted at once instead of timing out.
func readPDU(src *bufio.Reader) (pdu.PDU, error) {
	header, err := src.Peek(pdu.HeaderSize)
	if len(header) == 0 {
		return nil, ErrGone
	}
	if err == nil {
		size, kind := binary.BigEndian.Uint32(header), pdu.PDU(header).Type()
		if pdu.HeaderSize <= size && size <= pdu.MaxResult && pdu.TypeError <= kind && kind <= pdu.TypeDescs {
			var frame bytes.Buffer
			frame.Grow(int(min(size, 1<<20)) + bytes.MinRead)
			if _, err := io.CopyN(&frame, src, int64(size)); err != nil {
				return nil, fmt.Errorf("%w in the middle of a PDU", ErrGone)
			}
			return frame.Bytes(), nil
		}
	}
	stray, _ := src.Peek(min(src.Buffered(), 60))
	if line, _, found := bytes.Cut(stray, []byte("\n")); found && len(line) > 0 {
		stray = line
	}
	return nil, fmt.Errorf("%w: %q", ErrNotPDU, stray)
}

// close may be called without the lock, and ends any wait.
func (l *link) close() {
	l.closing.Do(func() {
		close(l.closed)
		_ = l.stream.Close() // nothing written is still wanted
	})
}

func (l *link) drop(during string, cause error) error {
	if l.err == nil {
		l.err = &DropError{During: during, Cause: cause}
	}
	l.close()
	return l.err
}

// within runs exchange, and drops the link if that fails, outlasts limit or
// outlasts ctx: with no request ids, a late answer would pass for the next one.
func (l *link) within(ctx context.Context, limit time.Duration, during string, exchange func() error) error {
	if l.err != nil {
		return l.err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w in %v", ErrLate, limit))
	defer cancel()
	stop := context.AfterFunc(ctx, l.close)
	err := exchange()
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		return l.drop(during, err)
	}
	return nil
}

func (l *link) send(from int32, m pdu.Message) error {
	p := pdu.Append(nil, from, m)
	l.trace(true, p)
	if _, err := l.stream.Write(p); err != nil {
		return ErrGone
	}
	return nil
}

func (l *link) receive() (pdu.PDU, error) {
	select {
	case p, ok := <-l.incoming:
		return l.received(p, ok)
	case <-l.closed:
		return nil, ErrGone
	}
}

// pending returns a PDU that has already arrived, or nil.
func (l *link) pending() (pdu.PDU, error) {
	select {
	case p, ok := <-l.incoming:
		return l.received(p, ok)
	default:
		return nil, nil
	}
}

func (l *link) received(p pdu.PDU, ok bool) (pdu.PDU, error) {
	if !ok {
		return nil, l.readErr
	}
	l.trace(false, p)
	return p, nil
}
