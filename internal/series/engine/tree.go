package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

// A ReadFunc writes all current metrics. With an error, it has written those that it could read.
type ReadFunc func(context.Context, *Writer) error

// Gather returns a source that has read write a snapshot once for each fetch, and serves it below prefix.
func (s *Set) Gather(prefix string, read ReadFunc) *pmda.Tree {
	return s.tree(prefix, func(ctx context.Context, mr *Mirror) error {
		w := s.Snapshot()
		end := w.Abort // It stays so if read panics.
		defer func() { end() }()
		err := read(ctx, w)
		refused := w.takeRefused()
		switch {
		case err != nil && !w.wroteAny():
			return err
		case refused != nil:
			mr.log.Warn("some metrics cannot be served", slog.String("prefix", prefix), refused)
		}
		if end = w.Commit; err != nil {
			mr.log.Warn("some metrics could not be read", slog.String("prefix", prefix), err)
		}
		// At a limit, the metrics that may have gone make room for those that are surely there.
		if err != nil && !errors.Is(errors.Join(err, refused), pcp.ErrTooBig) {
			end = w.CommitPart
		}
		return nil
	})
}

// Updated returns a source that serves, below prefix, a set that takes updates.
func (s *Set) Updated(prefix string) *pmda.Tree {
	return s.tree(prefix, func(_ context.Context, mr *Mirror) error {
		w := s.Update() // This removes what has expired.
		refused := w.takeRefused()
		if w.Done(); refused != nil {
			mr.log.Warn("some metrics cannot be served", slog.String("prefix", prefix), refused)
		}
		return nil
	})
}

// A tree may be in several registries, as any source may.
type tree struct {
	set    *Set
	prefix string
	update func(context.Context, *Mirror) error

	mu      sync.Mutex // guards mirrors
	mirrors map[*pmda.Registry]*Mirror
}

func (s *Set) tree(prefix string, update func(context.Context, *Mirror) error) *pmda.Tree {
	t := &tree{set: s, prefix: prefix, update: update, mirrors: map[*pmda.Registry]*Mirror{}}
	return &pmda.Tree{Prefix: prefix, Refresh: t.refresh, Close: t.close}
}

func (t *tree) refresh(ctx context.Context, reg *pmda.Registry) error {
	mr, err := t.mirrorIn(ctx, reg) // first, so that a close during the update finds it
	if err == nil {
		err = t.update(ctx, mr)
	}
	if err == nil {
		mr.Sync()
	}
	return err
}

// mirrorIn fails once the tree is being unregistered, which cancels ctx before it
// calls close. A mirror made after that would never be closed.
func (t *tree) mirrorIn(ctx context.Context, reg *pmda.Registry) (*Mirror, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if t.mirrors[reg] == nil {
		t.mirrors[reg] = NewMirror(t.set, t.prefix, reg, nil)
	}
	return t.mirrors[reg], nil
}

func (t *tree) close(reg *pmda.Registry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if mr := t.mirrors[reg]; mr != nil {
		mr.Close()
		delete(t.mirrors, reg)
	}
}
