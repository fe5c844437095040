package services

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
)

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func numbers(names ...string) (columns []column) {
	for _, name := range names {
		columns = append(columns, number(name, 1))
	}
	return columns
}

func TestLimitsOfAService(t *testing.T) {
	recorded := []string{"web", "db"}
	b := newBench(t, Options{
		Limits:   Limits{Process: quota.Amount{quota.Series: 2}, Service: quota.Amount{quota.Names: 3}, User: quota.Amount{quota.Names: 8}, Recorded: 4},
		Recorded: func() []string { return recorded },
	})
	four := []column{number("a", 1, "x", "y"), number("b", 1, "z"), number("c", 1), number("d", 1)}
	shop := b.join("shop", four...)
	b.want("0:x=1 1:y=1, "+pcp.ErrTooBig.Error()+", 1", "shop.a", "shop.b", "shop.c")
	wantText(t, shop.log(), "1 metrics are left out, from d on, as the service shop has reached its limit of 3 names")
	wantText(t, shop.log(), "limit of 2 series")
	wantText(t, b.join("web", four...).log(), "limit of 2 names")
	wantText(t, b.join("zoo", four...).log(), "share of 1 names, which is half of what others leave in user id 1000")
	if got := b.listing(); got != "shop.a shop.b shop.c web.a web.b zoo.a" {
		t.Errorf("the names are %q", got)
	}

	recorded = []string{"web", "shop"}
	wantText(t, b.listing(), "shop.a shop.b web.a")
	b.want("1", "shop.c")
	wantText(t, b.Statuses()[0].LastError, "only 2 metrics are listed")
}

func TestHelpAndInstanceNamesCountAsBytes(t *testing.T) {
	b := newBench(t, Options{Limits: Limits{Service: quota.Amount{quota.Names: 100, quota.Text: 100, quota.Bytes: 8000}}})
	f := b.join("shop", number("n", 1, strings.Repeat("x", 4000), strings.Repeat("y", 4000)), number(strings.Repeat("z", 60), 1))
	b.want(pcp.ErrTooBig.Error(), "shop.n")
	wantText(t, f.log(), "limit of 100 bytes of names and help")
	wantText(t, f.log(), "limit of 8000 bytes")
}

func TestNamesThatNoListingShowsGiveWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Options{Limits: Limits{Service: quota.Amount{quota.Names: 3}}})
		b.join("shop", numbers("logged", "old", "kept")...).Leave()
		f := b.join("shop", numbers("kept", "new")...)
		wantText(t, f.log(), "2 metrics that this process lacks count too")
		time.Sleep(giveWayAfter)
		b.want("none", "shop.logged")
		time.Sleep(time.Minute)
		if got := b.listing(); got != "shop.kept shop.new" || b.Statuses()[0].Held[quota.Names] != 3 {
			t.Errorf("the names are %q, of %v", got, b.Statuses()[0].Held)
		}
		b.want("none", "shop.logged")
	})
}

func TestInactiveInstancesCountAndForgettingFreesAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := Options{StateDir: t.TempDir(), Limits: Limits{Hub: quota.Amount{quota.Inactive: 1000}, User: quota.Amount{quota.Services: 5}}}
		b := newBench(t, o)
		services := numbered("s", 5)
		for _, service := range services {
			f := b.join(service, number("n", 1, numbered("instance", 400)...))
			b.fetch(nil, service+".n")
			f.Leave()
			time.Sleep(time.Second) // Services that let go at one instant each make room for all.
		}
		time.Sleep(instancesLinger + time.Second)
		for _, when := range []string{"before", "after"} {
			if held := b.quota.Held(); held[quota.Inactive] < 300 || held[quota.Inactive] > 500 || held[quota.Bytes] != 0 {
				t.Errorf("%s a restart the hub holds %v", when, held)
			}
			if _, err := b.Join(Publisher{Name: "sixth", User: User{UID: 1000}}, new(fake)); !errors.Is(err, ErrLimit) || len(b.Statuses()) != 5 {
				t.Errorf("%s a restart, a sixth service gets %v", when, err)
			}
			b.Close()
			b = newBench(t, o)
			time.Sleep(firstSweep + time.Second)
		}

		for _, service := range services {
			check(t, b.Forget(service))
		}
		time.Sleep(time.Minute)
		for _, when := range []string{"before", "after"} {
			if held := b.quotaOf(1000).Held(); held != (quota.Amount{}) || b.quota.Held()[quota.Inactive] != 0 {
				t.Errorf("%s a restart the user still holds %v, and the hub %v", when, held, b.quota.Held())
			}
			b.Close()
			b = newBench(t, o)
		}
		files, _ := filepath.Glob(filepath.Join(o.StateDir, "*", "*", "*"))
		for _, file := range files {
			if text, _ := os.ReadFile(file); bytes.Contains(text, []byte("instance")) {
				t.Errorf("%s still has instances", file)
			}
		}
		b.join("s0", number("n", 1, "new"))
		b.want("400:new=1", "s0.n")
	})
}

func TestClientsHearOnlyOfNamesThatSomebodyHolds(t *testing.T) {
	var log bytes.Buffer
	told := 0
	b := newBench(t, Options{
		NamesChanged: func() { told++ }, Recorded: func() []string { return []string{"recorded"} },
		Logger: slog.New(slog.NewTextHandler(&log, nil)),
	})
	for i, step := range []struct {
		listed, changed string
		want            int
	}{
		{"", "shop", 0}, {"", "recorded", 1}, {"hub.web", "shop", 1}, {"", "web", 2}, {"", "web", 2}, {"hub", "shop", 3}, {"", "shop", 3},
	} {
		if step.listed != "" {
			b.Leaves(b.call(), step.listed)
		}
		if b.join(step.changed, number(fmt.Sprint("n", i), 1)); told != step.want {
			t.Fatalf("after step %d, clients have been told %d times", i, told)
		}
	}
	if wantText(t, log.String(), "--bind recorded=USER"); strings.Count(log.String(), "--bind") != 1 {
		t.Errorf("the log has %s", &log)
	}
}
