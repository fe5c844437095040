package bridge

import (
	"context"
	"sync"
	"time"

	"github.com/pmdago/pmda"
)

// A ReadFunc returns all current metrics. With an error, it returns those that
// it could read.
type ReadFunc func(context.Context) ([]Metric, error)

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

	mu      sync.Mutex
	mirrors map[*pmda.Registry]*mirror
}

func (t *tree) refresh(ctx context.Context, reg *pmda.Registry) error {
	mr := t.mirrorIn(reg) // first, so that a close during the reading finds it
	metrics, err := t.read(ctx)
	if err != nil && len(metrics) == 0 {
		return err
	}
	mr.update(metrics, err, time.Now())
	return nil
}

func (t *tree) mirrorIn(reg *pmda.Registry) *mirror {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.mirrors[reg] == nil {
		t.mirrors[reg] = newMirror(t.prefix, reg)
	}
	return t.mirrors[reg]
}

func (t *tree) close(reg *pmda.Registry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if mr := t.mirrors[reg]; mr != nil {
		mr.close()
		delete(t.mirrors, reg)
	}
}
