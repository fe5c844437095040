package faults

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// An idleListener is one that nobody dials.
type idleListener struct {
	closed chan struct{}
	once   sync.Once
}

func (l *idleListener) Accept() (net.Conn, error) { <-l.closed; return nil, net.ErrClosed }
func (l *idleListener) Close() error              { l.once.Do(func() { close(l.closed) }); return nil }
func (*idleListener) Addr() net.Addr              { return &net.UnixAddr{Name: "idle"} }

// synctest also fails the test if any goroutine is left.
func TestAFailedSaveWaitsForTheNextServe(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	t.Setenv("TMPDIR", missing) // No temporary directory can stand in for it either.
	synctest.Test(t, func(t *testing.T) {
		log, reg := new(logBuffer), newRegistry(t)
		agent := pmda.Agent{
			Name: "faulty", Domain: domain, StateDir: missing,
			Logger: slog.New(slog.NewTextHandler(log, nil)),
		}
		serveAndCount := func() (files int) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if err := agent.Serve(ctx, &idleListener{closed: make(chan struct{})}, reg); !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("Serve: %v", err)
			}
			pcplab.Check(t, os.MkdirAll(agent.StateDir, 0o700))
			time.Sleep(time.Hour)
			entries, err := os.ReadDir(agent.StateDir)
			pcplab.Check(t, err)
			return len(entries)
		}
		if serveAndCount() != 0 {
			t.Error("the failed save was tried again after Serve had returned")
		}
		wantText(t, log.String(), "cannot write to the state directory")
		if serveAndCount() != 1 {
			t.Error("the next Serve did not save what was left")
		}
	})
}
