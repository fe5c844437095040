package pmda_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

type wrappedRegistry struct{ *pmda.Registry }

func TestOncePerFetch(t *testing.T) {
	for _, wrap := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			calls, during := 0, func() error { return nil }
			read := pmda.OncePerFetch(func(context.Context) (int, error) {
				calls++
				return calls, during()
			})
			reg := registry(t, group("t.a", read), group("t.b", read), constant("t.c", 0))
			var h pmda.Handler = reg
			if wrap {
				h = wrappedRegistry{reg}
			}
			r := serveInBubble(t, h)
			r.expect("1 | 1", "t.a", "t.b")
			r.expect("0", "t.c")
			r.as(r.peer.NewClient(nil)).expect("2 | 2", "t.b", "t.a")

			during = func() error { time.Sleep(time.Second); return nil } // The sources now run side by side.
			r.expect("3 | 3", "t.a", "t.b")
			during = func() error { return pcp.ErrValue }
			r.expect("PM_ERR_VALUE | PM_ERR_VALUE", "t.a", "t.b")
			during = func() error { panic("oops") }
			r.expect("PM_ERR_GENERIC | PM_ERR_GENERIC | 0", "t.a", "t.b", "t.c")

			release := make(chan struct{})
			during = func() error { <-release; return nil }
			r.expect("PM_ERR_AGAIN | 0", "t.a", "t.c")
			time.Sleep(time.Second) // The budget for waiting fills up again.
			r.expect("PM_ERR_AGAIN | PM_ERR_AGAIN", "t.a", "t.b")
			synctest.Wait()
			equal(t, calls, 6)
			close(release)
			time.Sleep(time.Second)
			r.expect("7 | 7", "t.a", "t.b") // The late reading is not served.

			n, err := read(t.Context())
			must(t, err)
			equal(t, n, 8)
		})
	}
}
