package services

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
)

func TestIDsFollowNamesAndNotTheProcess(t *testing.T) {
	b := newBench(t, Options{})
	first := b.join("shop", number("up", 1), number("orders", 2, "tea", "soup"))
	b.want("1, 0:tea=2 1:soup=2", "shop.up", "shop.orders")
	before := b.desc("shop.orders")
	first.Leave()
	b.want("none, none", "shop.up", "shop.orders")
	wantText(t, b.listing(), "shop.up shop.orders")

	b.join("shop", number("orders", 3, "jam", "soup", "tea"))
	b.want("none, 0:tea=3 1:soup=3 2:jam=3", "shop.up", "shop.orders")
	if b.desc("shop.orders") != before || b.listing() != "shop.orders" {
		t.Errorf("%+v became %+v, and the names are %q", before, b.desc("shop.orders"), b.listing())
	}
}

func TestTakeOver(t *testing.T) {
	b := newBench(t, Options{})
	b.join("shop", number("n", 1))
	second := &fake{err: pcp.ErrAgain}
	second.Process, _ = b.Join(Publisher{Name: "shop", Started: time.Now(), User: User{UID: 1000}}, second)
	for _, step := range []func(){func() {}, func() { second.err = nil }} { // starting, and then without metrics
		if second.with(step); !errors.Is(second.Refresh(b.Deadline()), pcp.ErrAgain) {
			t.Error("a process counts as ready too soon")
		}
		b.want("1", "shop.n")
	}
	second.set(number("n", 2))
	if err := second.Refresh(b.Deadline()); err != nil {
		t.Fatal(err)
	}
	b.want("2", "shop.n")

	// An earlier process that connects later, as after the hub's restart, stands by.
	earlier := &fake{columns: []column{number("n", 0)}}
	earlier.Process, _ = b.Join(Publisher{Name: "shop", Started: time.Unix(1, 0), User: User{UID: 1000}}, earlier)
	if err := earlier.Refresh(b.Deadline()); err != nil {
		t.Fatal(err)
	}
	b.want("2", "shop.n")
	second.with(func() { second.err = ErrGone })
	b.want("1", "shop.n")
}

func TestReplicas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Options{})
		a := b.join("shop/a", number("up", 1), number("orders", 2, "tea"))
		b.want("0:a=1, 0:a::tea=2", "shop.up", "shop.orders")
		c := b.join("shop/c", number("up", 3), number("orders", 4, "tea"))
		b.want("0:a=1 1:c=3, 0:a::tea=2 1:c::tea=4", "shop.up", "shop.orders")
		inDom := b.desc("shop.orders").InDom
		wantText(t, fmt.Sprint(b.Labels(b.call(), pcp.Subject{Level: pcp.LevelInstances, InDom: inDom})), `{1 {"replica":"c"}}`)

		if err := b.Store(b.call(), []pcp.Sample{{PMID: b.desc("shop.orders").PMID, Instance: 1, Value: pcp.ValueOf(uint64(9))}}); err != nil ||
			a.stored != nil || len(c.stored) != 1 || c.stored[0].PMID != 1 || c.stored[0].Instance != 0 {
			t.Errorf("a store gave %v; a got %v and c %v", err, a.stored, c.stored)
		}
		a.with(func() { a.err = pcp.ErrValue })
		b.want("1:c=3", "shop.up")

		// pmlogger lists instances after it has fetched them.
		a.Leave()
		for _, want := range []int{2, 1} {
			if all, err := b.Instances(b.call(), pcp.InstanceQuery{InDom: inDom, ID: pcp.NoInstance}); len(all) != want || err != nil {
				t.Errorf("the instances are %v, %v; want %d", all, err, want)
			}
			time.Sleep(instancesLinger + time.Second)
		}
	})
}

func TestProfiles(t *testing.T) {
	b := newBench(t, Options{})
	b.join("shop", number("orders", 1, "tea", "soup")).Fault(errors.New("unrelated"))
	b.want("0:tea=1 1:soup=1", "shop.orders")
	f := b.join("shop", number("orders", 2, "soup", "tea"))
	onlySoup := func(pcp.InDomID) func(int32) bool { return func(id int32) bool { return id == 1 } }
	for range 2 {
		if got := b.fetch(onlySoup, "shop.orders"); got != "1:soup=2" {
			t.Errorf("got %q", got)
		}
	}
	if len(f.skipped) != 1 || !slices.Equal(f.skipped[0].Instances, []int32{1}) {
		t.Errorf("the process was told to skip %v", f.skipped)
	}
}

func TestValuesThatDisagreeWithTheirDescriptorAreNotSent(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil func(*pdu.Vector)
		want  string
	}{
		"type": {func(v *pdu.Vector) { v.Data[0] = byte(pcp.TypeFloat64) }, pcp.ErrType.Error() + ", " + pcp.ErrType.Error()},
		"id":   {func(v *pdu.Vector) { v.PMID = 99 }, pcp.ErrGeneric.Error() + ", " + pcp.ErrGeneric.Error()},
		"repeated instance": {func(v *pdu.Vector) {
			v.AddNumber(5)
			v.Instances = append(v.Instances, v.Instances[0])
		}, pcp.ErrInstance.Error() + ", 0:tea=2"},
		"unlisted instance": {func(v *pdu.Vector) { v.Instances[0] = 7 }, pcp.ErrInstance.Error() + ", none"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, Options{})
			f := b.join("shop", number("up", 1), number("orders", 2, "tea"))
			f.spoil = tc.spoil
			b.want(tc.want, "shop.up", "shop.orders")
			wantText(t, f.log(), "hub.shop.up fails")
		})
	}
}

func TestASlowServiceSoonDelaysNobody(t *testing.T) {
	for name, tc := range map[string]struct {
		delay time.Duration
		waits int
	}{"stopped": {30 * time.Second, 2}, "always slow": {1600 * time.Millisecond, 2}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBench(t, Options{})
				slow, other := b.join("slow", number("n", 1)), b.join("other", number("n", 1))
				b.join("quick", number("n", 2))
				slow.delay, other.delay = tc.delay, tc.delay
				for i := range 10 {
					began := time.Now()
					got := b.fetch(nil, "quick.n", "slow.n", "other.n")
					limit := b.opts.Timeout * 3 / 4
					if i >= tc.waits {
						limit = 25 * time.Millisecond
						wantText(t, got, "2, "+pcp.ErrAgain.Error())
					}
					if took := time.Since(began); took > limit || got[0] != '2' {
						t.Errorf("fetch %d gave %q after %v", i, got, took)
					}
					time.Sleep(time.Second)
				}
				wantText(t, slow.log(), "takes over 1.5s")

				slow.with(func() { slow.delay = 100 * time.Millisecond })
				for range 2 {
					time.Sleep(time.Minute)
					b.fetch(nil, "slow.n")
				}
				b.want("1", "slow.n")
			})
		})
	}
}

func TestSlowServicesShareTheAgentsBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, names := newBench(t, Options{}), numbered("slow", 30)
		budget, ctx := guard.NewBudget(t.Context(), &guard.Policy{Timeout: b.opts.Timeout})
		b.ctx = ctx
		for _, name := range names {
			b.join(name, number("n", 1)).delay = 450 * time.Millisecond
		}
		b.join("quick", number("n", 2))
		b.want("2", "quick.n")
		round := time.Now()
		for _, name := range append(names, "quick") {
			began := time.Now()
			budget.Begin(began)
			if got := b.fetch(nil, name+".n"); name == "quick" && got != "2" {
				t.Errorf("the quick service gives %q", got)
			}
			budget.End(began, time.Since(began))
		}
		if took := time.Since(round); took > b.opts.Timeout+time.Second/2 {
			t.Errorf("a round took %v", took)
		}
		time.Sleep(time.Second)
	})
}

func TestASilentProcessGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Options{})
		b.join("shop", number("n", 1))
		silent := b.join("shop", number("n", 2))
		silent.delay = time.Hour
		b.want(pcp.ErrAgain.Error(), "shop.n")
		b.want(pcp.ErrAgain.Error(), "shop.n")
		time.Sleep(silenceLimit + time.Second)
		b.want("1", "shop.n")
		silent.with(func() { wantText(t, fmt.Sprint(silent.closed), "did not answer") })
	})
}

func TestAccess(t *testing.T) {
	b := newBench(t, Options{
		Access: Access{Allow: &Accounts{Users: []int{1, 2}}, Bound: map[string]Accounts{"db": {Users: []int{3}, Groups: []int{50}}}},
		Limits: Limits{User: quota.Amount{quota.Services: 2}},
	})
	for i, step := range []struct {
		name string
		user User
		want error
	}{
		{"my-shop", User{UID: 1}, nil},
		{"my.shop", User{UID: 2}, ErrOwned},
		{"my_shop", User{UID: TokenUser}, ErrOwned},
		{"web", User{UID: 3}, ErrNotAllowed},
		{"web", User{UID: TokenUser}, nil},
		{"db", User{UID: 1}, ErrOwned},
		{"db", User{UID: 3}, nil},
		{"db", User{UID: 61000, Groups: []int{7, 50}}, nil},
		{"control", User{UID: 1}, ErrName},
		{"second", User{UID: 1}, nil},
		{"third", User{UID: 1}, ErrLimit},
		{"second", User{UID: 1}, nil},
	} {
		if _, err := b.Join(Publisher{Name: step.name, User: step.user}, new(fake)); !errors.Is(err, step.want) {
			t.Errorf("step %d: got %v, want %v", i, err, step.want)
		}
	}
}
