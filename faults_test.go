package pmda_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

// bothWays runs test on a Registry served directly, and behind a wrapper, on the
// clock of package synctest.
func bothWays(t *testing.T, test func(*testing.T, func(*pmda.Registry) pmda.Handler)) {
	t.Helper()
	t.Run("direct", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, func(r *pmda.Registry) pmda.Handler { return r }) })
	})
	t.Run("wrapped", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			test(t, func(r *pmda.Registry) pmda.Handler { return struct{ *pmda.Registry }{r} })
		})
	})
}

func TestStuckCollectorsFailAlone(t *testing.T) {
	bothWays(t, func(t *testing.T, handler func(*pmda.Registry) pmda.Handler) { //nolint:thelper // the body of a test, not a helper
		release := make(chan struct{})
		var calls, cancelled atomic.Int32
		stuck := func(ctx context.Context) (int, error) {
			calls.Add(1)
			select {
			case <-ctx.Done():
				cancelled.Add(1)
				<-release
			case <-release:
			}
			return 7, nil
		}
		reg := registry(t, constant("t.before", 1), group("t.a", stuck), group("t.b", stuck), constant("t.after", 2))
		must(t, reg.RegisterSelf("t.self"))
		r, names := serveInMemory(t, handler(reg), timeout(2*time.Second)), []string{"t.before", "t.a", "t.b", "t.after"}
		for range 10 {
			r.expect("1 | PM_ERR_AGAIN | PM_ERR_AGAIN | 2", names...)
		}
		r.as(r.connect().NewClient(nil)).expect("PM_ERR_AGAIN | 2", "t.a", "t.after")
		equal(t, calls.Load(), 2)
		eventually(t, "both contexts to end", func() bool { return cancelled.Load() == 2 })
		equal(t, strings.Count(r.log.String(), "collector is late"), 2)
		r.expect("2 | 0", "t.self.timeouts", "t.self.panics")

		close(release)
		r.await("1 | 7 | 7 | 2", names...)
		r.expectLog("collector=t.a after=", "on time again")
	})
}

func TestSlowCollectorWithinTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The first finishes only once the second has run, which takes a takeover.
		second := make(chan int, 1)
		r := serveInMemory(t, registry(t,
			funcOf("t.first", func() int { return <-second }),
			funcOf("t.second", func() int { second <- 1; return 2 })), timeout(4*time.Second))
		r.expect("1 | 2", "t.first", "t.second")
		r.expect("2 | 1", "t.second", "t.first")
	})
}

func TestPanicsFailAlone(t *testing.T) {
	bothWays(t, func(t *testing.T, handler func(*pmda.Registry) pmda.Handler) { //nolint:thelper // the body of a test, not a helper
		rows := table("t.rows", fixed("a", "b"))
		rows.Columns = append(rows.Columns, pmda.Col(pmda.Metric{Name: "t.half"}, func(s string) int { return 1 / int('b'-s[0]) }))
		r := serveInMemory(t, handler(registry(t, rows, constant("t.fine", 1),
			funcOf("t.exit", func() int { runtime.Goexit(); return 0 }),
			group("t.nil", func(context.Context) (int, error) { return 0, (*fs.PathError)(nil) }))), timeout(4*time.Second))
		r.expect("PM_ERR_GENERIC | PM_ERR_GENERIC | PM_ERR_GENERIC | 1", "t.half", "t.exit", "t.nil", "t.fine")
		r.expect("0=a 1=b", "t.rows")
		r.expectLog("divide by zero", "faults_test.go")
	})
}

func TestErrorsNeverDropTheAgent(t *testing.T) {
	for cause, want := range map[error]pcp.Error{
		errors.New("plain"):                          pcp.ErrGeneric,
		fmt.Errorf("wrapped: %w", pcp.ErrAppVersion): pcp.ErrAppVersion,
		pcp.ErrTimeout:                               pcp.ErrAgain,
		pcp.ErrNotReady:                              pcp.ErrAgain,
		pcp.ErrReady:                                 pcp.ErrAgain,
		pcp.ErrIPC:                                   pcp.ErrGeneric,
		pcp.Error(0):                                 pcp.ErrGeneric,
		pcp.Error(3):                                 pcp.ErrGeneric,
		context.DeadlineExceeded:                     pcp.ErrAgain,
		os.ErrDeadlineExceeded:                       pcp.ErrAgain,
		syscall.EPIPE:                                pcp.ErrGeneric,
		syscall.EACCES:                               pcp.ErrPermission,
		&fs.PathError{Op: "open", Err: syscall.ENOENT}: -pcp.Error(syscall.ENOENT),
	} {
		rows := table("t.x", nil)
		rows.Collect = func(context.Context, *pmda.Rows[string]) error { return cause }
		r := serve(t, registry(t, rows))
		_, err := r.Samples(t.Context(), r.desc("t.x"))
		isError(t, err, want)
		_, err = r.Instances(t.Context(), r.desc("t.x").InDom)
		isError(t, err, want)
	}
}

func TestOneSourceNeverOverlaps(t *testing.T) {
	calls := 0 // unguarded, for the race detector
	r := serve(t, registry(t, funcOf("t.calls", func() int { calls++; return calls })))
	id, done := r.desc("t.calls").PMID, make(chan error)
	for range 3 {
		c := r.connect().NewClient(nil)
		go func() {
			var err error
			for i := 0; i < 100 && err == nil; i++ {
				_, err = c.Fetch(t.Context(), id)
			}
			done <- err
		}()
	}
	must(t, errors.Join(<-done, <-done, <-done))
	r.expect("301", "t.calls")
}

func TestContextHasADeadlineAndEndsWithTheFetch(t *testing.T) {
	bothWays(t, func(t *testing.T, handler func(*pmda.Registry) pmda.Handler) { //nolint:thelper // the body of a test, not a helper
		ended := make(chan struct{})
		r := serveInMemory(t, handler(registry(t, group("t.minutes", func(ctx context.Context) (int, error) {
			context.AfterFunc(ctx, func() { ended <- struct{}{} })
			deadline, _ := ctx.Deadline()
			return int(time.Until(deadline).Round(time.Minute).Minutes()), ctx.Err()
		}))), timeout(4*time.Minute))
		for range 2 {
			r.expect("4", "t.minutes")
			<-ended
		}
	})
}

func TestRegisteringAgainDoesNotFreeAStuckSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan int)
		var calls atomic.Int32
		stuck := funcOf("t.x", func() int { calls.Add(1); return <-release })
		reg := registry(t, stuck)
		r := serveInMemory(t, reg, timeout(time.Second))
		for range 3 {
			r.expect("PM_ERR_AGAIN", "t.x")
			reg.Unregister(stuck)
			must(t, reg.Register(stuck))
		}
		equal(t, calls.Load(), 1)
		close(release)
		r.await("0", "t.x")
	})
}

func TestCollectThatRecoversAColumnsPanic(t *testing.T) {
	rows := numbers(nil)
	rows.Columns = append(rows.Columns, pmda.Col(pmda.Metric{Name: "t.ratio"}, func(n int) int { return 1 / n }))
	rows.Collect = func(_ context.Context, rows *pmda.Rows[int]) error {
		defer func() { _ = recover() }()
		rows.Add("one", 1)
		rows.Add("zero", 0)
		return nil
	}
	r := serve(t, registry(t, rows))
	r.expect("PM_ERR_GENERIC | PM_ERR_GENERIC", "t.wide", "t.ratio")
	r.expect("0=-1 1=0", "t.narrow")
}

func TestCollectorsErrorIsLoggedWithoutCredentials(t *testing.T) {
	r := serve(t, registry(t, group("t.a", func(context.Context) (int, error) {
		return 0, fmt.Errorf("dial %q with password=%s: refused", "db://ann:hunter2@east/?key=hunter2", "hunter2")
	})))
	r.expect("PM_ERR_GENERIC", "t.a")
	r.expectLog(`db://east\" with password=xxxxx refused`)
}
