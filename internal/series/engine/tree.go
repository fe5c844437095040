package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
)

// A ReadFunc writes all current metrics. With an error, it has written those that it could read.
type ReadFunc func(context.Context, *Writer) error

// Gather is [Set.Gather] for a new set without limits.
func Gather(prefix string, read ReadFunc) *pmda.Tree {
	return NewSet(prefix, quota.Amount{}).Gather(read)
}

// Gather returns a source that has read write a snapshot once for each fetch, and serves that.
func (s *Set) Gather(read ReadFunc) *pmda.Tree {
	return s.tree(func(ctx context.Context, log *ratelog.Log) (refused, err error) {
		w := s.Snapshot()
		end := w.Abort // It stays so if read panics.
		defer func() { end() }()
		err = read(ctx, w)
		if refused = w.takeUnlogged(); err != nil && w.wrote != w.now {
			return refused, err
		}
		if end = w.Commit; err != nil {
			log.Warn("some metrics could not be read", slog.String("prefix", s.prefix), err)
		}
		// At a limit, the metrics that may have gone make room for those that are surely there.
		if err != nil && !errors.Is(errors.Join(err, refused), pcp.ErrTooBig) {
			end = w.CommitPart
		}
		return refused, nil
	})
}

// tree returns a source that calls update before it serves s. Like any source, it may be in several registries.
func (s *Set) tree(update func(context.Context, *ratelog.Log) (refused, err error)) *pmda.Tree {
	var mu sync.Mutex // guards mirrors
	mirrors := map[*pmda.Registry]*Mirror{}
	refresh := func(ctx context.Context, reg *pmda.Registry) error {
		// Unregister cancels ctx before it calls Close. A mirror made after that would never be closed.
		mu.Lock()
		if mirrors[reg] == nil && ctx.Err() == nil {
			mirrors[reg] = NewMirror(s, reg, nil)
		}
		mr := mirrors[reg]
		if mu.Unlock(); mr == nil {
			return ctx.Err()
		}
		refused, err := update(ctx, mr.log)
		if refused != nil {
			mr.log.Warn("some metrics cannot be served", slog.String("prefix", s.prefix), refused)
		}
		if err == nil {
			mr.Sync()
		}
		return err
	}
	return &pmda.Tree{Prefix: s.prefix, Refresh: refresh, Close: func(reg *pmda.Registry) {
		mu.Lock()
		defer mu.Unlock()
		if mr := mirrors[reg]; mr != nil {
			mr.Close()
			delete(mirrors, reg)
		}
	}}
}
