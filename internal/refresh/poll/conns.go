package poll

import (
	"context"
	"errors"
	"io"
	"reflect"
	"sync"
)

// conns are the open connections of one target, one of each type.
type conns struct {
	mu     sync.Mutex // guards the fields below
	byType map[reflect.Type]io.Closer
	closed bool
}

type connsKey struct{}

var errPollEnded = errors.New("the poll ended while its connection was being opened")

// KeepOpen implements pmda.KeepOpen.
func KeepOpen[C io.Closer](ctx context.Context, open func() (C, error)) (conn C, err error) {
	kind := reflect.TypeFor[C]()
	held, inPoll := ctx.Value(connsKey{}).(*conns)
	if !inPoll {
		held = new(conns)
		context.AfterFunc(ctx, held.close)
	}
	if kept, ok := held.get(kind).(C); ok {
		return kept, nil
	}
	opened, err := open()
	if err != nil {
		return conn, err
	}
	if held.add(kind, opened) {
		return opened, nil
	}
	closeQuietly(opened)
	if kept, ok := held.get(kind).(C); ok {
		return kept, nil // another goroutine of the same poll was quicker
	}
	return conn, errPollEnded
}

func (c *conns) get(kind reflect.Type) io.Closer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byType[kind]
}

func (c *conns) add(kind reflect.Type, conn io.Closer) (added bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.byType[kind] != nil {
		return false
	}
	if c.byType == nil {
		c.byType = map[reflect.Type]io.Closer{}
	}
	c.byType[kind] = conn
	return true
}

// close closes each connection once, however often it is called.
func (c *conns) close() {
	c.mu.Lock()
	open := c.byType
	c.byType, c.closed = nil, true
	c.mu.Unlock()
	for _, conn := range open {
		closeQuietly(conn)
	}
}

// closeQuietly ignores an error or a panic. The connection is given up either
// way, and it is often broken already.
func closeQuietly(conn io.Closer) {
	defer func() { _ = recover() }()
	_ = conn.Close()
}
