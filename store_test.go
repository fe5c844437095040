package pmda_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

func TestStoreChecksAllBeforeApplyingAny(t *testing.T) {
	var level atomic.Int32
	var enabled atomic.Bool
	var limits pmda.Map[atomic.Uint64]
	limits.Get("eu east")
	limits.Get("eu west")
	onlyRoot := func(c *pmda.Client) bool { id, _ := c.UserID(); return id == 0 }
	r := serve(t, registry(t, constant("t.fixed", 1),
		funcOf("t.level", level.Load).OnStore(func(_ context.Context, v int32) error { level.Store(v); return nil }),
		pmda.Func(pmda.Metric{Name: "t.enabled", Allow: onlyRoot}, enabled.Load).
			OnStore(func(_ context.Context, v bool) error { enabled.Store(v); return nil }),
		limits.Table(&pmda.InDom{Name: "d"}, pmda.Col(pmda.Metric{Name: "t.limit"}, (*atomic.Uint64).Load).
			OnStore(func(_ context.Context, i pcp.Instance, v uint64) error { limits.Get(i.Name).Store(v); return nil }).
			CheckStore(func(_ context.Context, _ pcp.Instance, v uint64) error {
				if v > 10 {
					return errors.New("over ten")
				}
				return nil
			}))))
	root := r.as(r.peer.NewClient(pmcd.Attributes{pdu.AttrUserID: "0"}))
	sample := func(name string, instance int32, v pcp.Value) pcp.Sample {
		return pcp.Sample{PMID: r.desc(name).PMID, Instance: instance, Value: v}
	}
	good := sample("t.level", -1, pcp.ValueOf(int32(-3)))
	for _, c := range []struct {
		client *rig
		bad    pcp.Sample
		want   pcp.Error
	}{
		{r, sample("t.fixed", -1, pcp.ValueOf(2)), pcp.ErrPermission},
		{r, sample("t.enabled", -1, pcp.ValueOf(true)), pcp.ErrPermission},
		{root, sample("t.enabled", -1, pcp.ValueOf(uint32(2))), pcp.ErrBadStore},
		{root, sample("t.enabled", 0, pcp.ValueOf(true)), pcp.ErrInstance},
		{r, sample("t.limit", 0, pcp.ValueOf(uint64(11))), pcp.ErrBadStore},
		{r, sample("t.limit", 2, pcp.ValueOf(uint64(1))), pcp.ErrInstance},
		{r, sample("t.limit", 0, pcp.ValueOf("1")), pcp.ErrConv},
		{r, pcp.Sample{PMID: pcp.NewPMID(domain, 0, 0)}, pcp.ErrPMID},
	} {
		isError(t, c.client.Store(t.Context(), good, c.bad), c.want)
	}
	r.expect("0 | PM_ERR_PERMISSION | 0=0 1=0", "t.level", "t.enabled", "t.limit")
	r.expectLog("over ten")

	must(t, root.Store(t.Context(), good, sample("t.enabled", -1, pcp.ValueOf(true)), sample("t.limit", 1, pcp.ValueOf(uint64(9)))))
	root.expect("-3 | 1 | 0=0 1=9", "t.level", "t.enabled", "t.limit")
}

func TestClientStateEndsWithTheClient(t *testing.T) {
	var fetches pmda.PerClient[int]
	var last atomic.Pointer[pmda.Client]
	r := serve(t, registry(t, group("t.mine", func(ctx context.Context) (int, error) {
		last.Store(pmda.ClientFrom(ctx))
		n := fetches.Get(ctx)
		*n++
		return *n, nil
	})))
	other := r.as(r.peer.NewClient(pmcd.Attributes{pdu.AttrUserID: "7", pdu.AttrContainer: "box"}))
	r.expect("1", "t.mine")
	other.expect("1", "t.mine")
	other.expect("2", "t.mine")
	gone := last.Load()
	equal(t, gone.Container(), "box")
	other.Close()

	r.as(r.peer.NewClient(nil)).expect("1", "t.mine")
	<-gone.Done()
	equal(t, last.Load().ID(), gone.ID())
	_, known := last.Load().UserID()
	equal(t, known, false)
	r.expect("2", "t.mine")
}
