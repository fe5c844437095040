package poll

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/guard/counted"
)

// closeTimeout is the deadline of a Close that takes a context.
const closeTimeout = 5 * time.Second

// A keeper holds what one target keeps from poll to poll.
type keeper struct {
	working *counted.State // holds while connections are being closed

	mu      sync.Mutex // guards the fields below
	current *kept      // nil until a poll needs it
}

func (k *keeper) open() *kept {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.current == nil {
		k.current = new(kept)
	}
	return k.current
}

// drop forgets all, and closes the connections in the background. No Read may be using them.
func (k *keeper) drop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if old := k.current; old != nil {
		k.current = nil
		leave := k.working.Enter()
		go func() {
			defer leave()
			old.close()
		}()
	}
}

// kept is a target's connections, one of each type, and the parts of its reading
// that last for several polls.
type kept struct {
	parts sync.Map // from a partKey to its *part

	mu    sync.Mutex // guards the fields below
	conns map[reflect.Type]conn
	ended bool
}

type keptKey struct{}

type conn struct {
	value any
	close func() // does nothing after the first call
}

var errPollEnded = errors.New("the poll ended while its connection was being opened")

// KeepOpen implements pmda.KeepOpen.
func KeepOpen[C any](ctx context.Context, open func() (C, error)) (none C, err error) {
	kind := reflect.TypeFor[C]()
	k, inPoll := ctx.Value(keptKey{}).(*kept)
	if !inPoll {
		k = new(kept)
		context.AfterFunc(ctx, k.close)
	}
	if held, ok := k.get(kind).(C); ok {
		return held, nil
	}
	opened, err := open()
	if err != nil {
		return none, err
	}
	c, err := newConn(opened)
	if err != nil {
		return none, err
	}
	if k.add(kind, c) {
		return opened, nil
	}
	c.close()
	if held, ok := k.get(kind).(C); ok {
		return held, nil // Another goroutine of the same poll was quicker.
	}
	return none, errPollEnded
}

// newConn ignores an error or a panic in Close. The connection is given up either
// way, and it is often broken already.
func newConn(value any) (conn, error) {
	var closeWith func(context.Context)
	switch c := value.(type) {
	case io.Closer:
		closeWith = func(context.Context) { _ = c.Close() }
	case interface{ Close(context.Context) error }:
		closeWith = func(ctx context.Context) { _ = c.Close(ctx) }
	case interface{ Close() }:
		closeWith = func(context.Context) { c.Close() }
	default:
		return conn{}, fmt.Errorf("KeepOpen cannot close a %T: it has no method Close() error, Close(context.Context) error or Close()", value)
	}
	return conn{value, sync.OnceFunc(func() {
		defer func() { _ = recover() }()
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		closeWith(ctx)
	})}, nil
}

func (k *kept) get(kind reflect.Type) any {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.conns[kind].value
}

func (k *kept) add(kind reflect.Type, c conn) (added bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, taken := k.conns[kind]; taken || k.ended {
		return false
	}
	if k.conns == nil {
		k.conns = map[reflect.Type]conn{}
	}
	k.conns[kind] = c
	return true
}

// end refuses further connections, and returns those that there are.
func (k *kept) end() map[reflect.Type]conn {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ended = true
	return k.conns
}

func (k *kept) close() {
	for _, c := range k.end() {
		c.close()
	}
}

// interrupt ends a Read that is blocked on a socket or a file, which may be closed
// while it is in use. Any other connection may not be.
func (k *kept) interrupt() {
	for _, c := range k.end() {
		switch c.value.(type) {
		case net.Conn, *os.File:
			c.close()
		}
	}
}

type partKey struct {
	name string
	kind reflect.Type
}

type part[T any] struct {
	mu    sync.Mutex // guards the fields below, and is held while they are read from the target
	value T
	err   error
	read  time.Time
}

// KeepFor implements pmda.KeepFor.
func KeepFor[T any](ctx context.Context, name string, age time.Duration, read func() (T, error)) (T, error) {
	k, inPoll := ctx.Value(keptKey{}).(*kept)
	if !inPoll {
		return read()
	}
	held, _ := k.parts.LoadOrStore(partKey{name, reflect.TypeFor[T]()}, new(part[T]))
	p, _ := held.(*part[T])
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now(); now.Sub(p.read) >= age {
		p.value, p.err = read()
		p.read = now
	}
	return p.value, p.err
}
