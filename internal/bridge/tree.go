package bridge

import (
	"context"
	"sync"

	"github.com/pmdago/pmda"
)

// A Reading is what the other system has at one moment.
type Reading struct {
	Metrics []Metric

	// Skipped says what was read and cannot be served. It is logged, but the
	// reading still counts as complete.
	Skipped error
}

// A ReadFunc returns all current metrics. With an error, it returns those that
// it could read.
type ReadFunc func(context.Context) (Reading, error)

// NewTree returns a source that calls read once for each fetch, and keeps the
// metrics below prefix in step with the result.
func NewTree(prefix string, read ReadFunc) *pmda.Tree {
	t := &tree{prefix: prefix, read: read, mirrors: map[*pmda.Registry]*mirror{}}
	return &pmda.Tree{Prefix: prefix, Refresh: t.refresh, Close: t.close}
}

// A tree may be in several registries, as any source may.
type tree struct {
	prefix string
	read   ReadFunc

	mu      sync.Mutex // guards mirrors
	mirrors map[*pmda.Registry]*mirror
}

func (t *tree) refresh(ctx context.Context, reg *pmda.Registry) error {
	mr, err := t.mirrorIn(ctx, reg) // first, so that a close during the reading finds it
	if err != nil {
		return err
	}
	reading, err := t.read(ctx)
	if err != nil && len(reading.Metrics) == 0 {
		return err
	}
	mr.update(reading, err)
	return nil
}

// mirrorIn fails once the tree is being unregistered, which cancels ctx before it
// calls close. A mirror made after that would never be closed.
func (t *tree) mirrorIn(ctx context.Context, reg *pmda.Registry) (*mirror, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if t.mirrors[reg] == nil {
		t.mirrors[reg] = newMirror(t.prefix, reg)
	}
	return t.mirrors[reg], nil
}

func (t *tree) close(reg *pmda.Registry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if mr := t.mirrors[reg]; mr != nil {
		mr.close()
		delete(t.mirrors, reg)
	}
}
