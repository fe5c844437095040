package poll

import (
	"context"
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

// kept is what a target keeps from poll to poll: its connections, one of each type,
// and the parts of its reading that last.
type kept struct {
	parts   sync.Map       // from a partKey to its *part
	working *counted.State // holds while a connection is open

	// A socket or a file may be closed while it is in use, which ends a Read that is
	// blocked on it. Any other connection is closed only when no Read has it.
	interrupted, dropped context.Context
	interrupt, drop      context.CancelFunc
}

type keptKey struct{}

// newKept returns a kept that is dropped with ctx at the latest.
func newKept(ctx context.Context, working *counted.State) *kept {
	k := &kept{working: working}
	k.dropped, k.drop = context.WithCancel(ctx)
	k.interrupted, k.interrupt = context.WithCancel(k.dropped)
	return k
}

type partKey struct {
	name   string
	isConn bool
	kind   reflect.Type
}

type part[T any] struct {
	sync.Mutex // guards the fields below, and is held while they are read from the target
	value      T
	err        error
	read       time.Time
}

// lockPart returns the part of type T that has a key, locked.
func lockPart[T any](k *kept, key partKey) *part[T] {
	key.kind = reflect.TypeFor[T]()
	held, _ := k.parts.LoadOrStore(key, new(part[T]))
	p, _ := held.(*part[T])
	p.Lock()
	return p
}

// KeepFor implements pmda.KeepFor.
func KeepFor[T any](ctx context.Context, name string, age time.Duration, read func() (T, error)) (T, error) {
	k, inPoll := ctx.Value(keptKey{}).(*kept)
	if !inPoll {
		return read()
	}
	p := lockPart[T](k, partKey{name: name})
	defer p.Unlock()
	if now := time.Now(); now.Sub(p.read) >= age {
		p.value, p.err = read()
		p.read = now
	}
	return p.value, p.err
}

// KeepOpen implements pmda.KeepOpen.
func KeepOpen[C any](ctx context.Context, open func() (C, error)) (none C, err error) {
	k, inPoll := ctx.Value(keptKey{}).(*kept)
	if !inPoll {
		k = newKept(ctx, new(counted.State))
	}
	p := lockPart[C](k, partKey{isConn: true})
	defer p.Unlock()
	if p.read.IsZero() {
		conn, err := open()
		if err == nil {
			err = k.closeLater(conn)
		}
		if err != nil {
			return none, err
		}
		p.value, p.read = conn, time.Now()
	}
	return p.value, nil
}

// closeLater arranges for conn to be closed. It ignores an error or a panic in Close:
// the connection is given up either way, and it is often broken already.
func (k *kept) closeLater(conn any) error {
	var closeWith func(context.Context)
	switch c := conn.(type) {
	case io.Closer:
		closeWith = func(context.Context) { _ = c.Close() }
	case interface{ Close(context.Context) error }:
		closeWith = func(ctx context.Context) { _ = c.Close(ctx) }
	case interface{ Close() }:
		closeWith = func(context.Context) { c.Close() }
	default:
		return fmt.Errorf("KeepOpen cannot close a %T: it has no method Close() error, Close(context.Context) error or Close()", conn)
	}
	end, leave := k.dropped, k.working.Enter()
	switch conn.(type) {
	case net.Conn, *os.File:
		end = k.interrupted
	}
	context.AfterFunc(end, func() {
		defer leave()
		defer func() { _ = recover() }()
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		closeWith(ctx)
	})
	return nil
}
