package services

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

func count[N pcp.Native](name string, counting pdu.Counting, value N, rows ...string) column {
	return column{name: name, value: pcp.ValueOf(value), rows: rows, sem: pcp.Counter, counting: counting}
}

// waits returns x.all.* of a histogram with those counts in the ranges.
func waits(counting pdu.Counting, sum float64, ranges string, counts ...uint64) []column {
	bucket := count("wait.all.bucket", counting, uint64(0), strings.Fields(ranges)...)
	bucket.values = counts
	return []column{
		bucket, count("wait.all.sum", counting, sum), count("wait.all.count", counting, uint64(0)),
		{name: "wait.all.p99", value: pcp.ValueOf(-1.0)},
	}
}

// deploy is join for a process that begins later than all before it.
func (b bench) deploy(who string, columns ...column) *fake {
	time.Sleep(time.Second)
	return b.join(who, columns...)
}

func TestWhichCountersAreAddedUp(t *testing.T) {
	version := func(own, server uint32) []column {
		return []column{
			count("own", pdu.Own, uint64(server)), count("polled", pdu.Mirrored, own),
			count("fell", pdu.Unknown, own), count("rose", pdu.Unknown, uint64(server)), count("float", pdu.Unknown, float64(own)/2),
		}
	}
	all := []string{"shop.own", "shop.polled", "shop.fell", "shop.rose", "shop.float"}
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Options{})
		first := b.deploy("shop", version(10, 100)...)
		second := b.deploy("shop", version(1, 101)...)
		b.want("201, 1, 11, 101, 5.5", all...)

		first.set(version(13, 102)...)
		first.HandOver()
		second.set(version(2, 103)...)
		b.want("205, 2, 15, 103, 7.5", all...)

		third := b.deploy("shop", version(1, 104)...)
		b.want("309, 1, 16, 104, 8", all...)
		third.Leave()
		second.set(version(4, 105)...)
		b.want("311, 4, 18, 105, 9", all...)
		second.Leave()
		b.want("none, none, none, none, none", all...)
	})
}

func TestAProcessThatStandsByGoesOnCounting(t *testing.T) {
	version := func(n uint64) []column {
		return append(waits(pdu.Own, float64(n), "-inf-1 1-inf", n, 0), count("n", pdu.Unknown, n), count("mirror", pdu.Unknown, 100+n, "db"))
	}
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Options{})
		old := b.deploy("shop", version(10)...)
		b.deploy("shop", append(version(0)[:5], count("mirror", pdu.Unknown, uint64(110), "db"))...)
		old.set(version(15)...)
		b.want("15, 15, 0:db=110", "shop.n", "shop.wait.all.count", "shop.mirror")

		old.with(func() { old.delay = time.Hour })
		b.want("15", "shop.n")
	})
}

func TestATotalIsHeldUntilALaterProcessHasItsInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Options{})
		b.deploy("shop/a", count("codes", pdu.Unknown, uint64(5), "200"))
		b.want("0:a::200=5", "shop.codes")
		old := b.deploy("shop/b", count("codes", pdu.Unknown, uint64(3), "200", "500"))
		const before = "0:a::200=5 1:b::200=3 2:b::500=3"
		b.want(before, "shop.codes")
		old.Leave()
		time.Sleep(time.Minute)
		b.want(before, "shop.codes")
		if all, _ := b.Instances(b.call(), pcp.InstanceQuery{InDom: b.desc("shop.codes").InDom, ID: pcp.NoInstance}); len(all) != 3 {
			t.Errorf("the instances are %v", all)
		}

		next := b.deploy("shop/b", count("codes", pdu.Unknown, uint64(1), "200"))
		b.want("0:a::200=5 1:b::200=4 2:b::500=3", "shop.codes")
		time.Sleep(holdTotals)
		b.want("0:a::200=5 1:b::200=4", "shop.codes")
		next.set(count("codes", pdu.Unknown, uint64(3), "200", "500"))
		b.want("0:a::200=5 1:b::200=6 2:b::500=6", "shop.codes")
	})
}

// Prometheus's vectors are missing altogether until they have counted something.
func TestATotalIsHeldWhileItsMetricIsMissing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Options{})
		b.deploy("shop", number("up", 1), count("errors", pdu.Unknown, uint64(3), "500")).HandOver()
		b.want("none", "shop.errors")
		next := b.deploy("shop", number("up", 1))
		b.want("0:500=3", "shop.errors")
		next.set(number("up", 1), count("errors", pdu.Unknown, uint64(1), "500"))
		b.want("0:500=4", "shop.errors")
	})
}

// An error may happen as often in the new process as in the old, and so never be seen to fall.
func TestACounterThatComesLateHasFallen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Options{})
		b.deploy("shop", count("errors", pdu.Unknown, uint64(1), "500"), count("commits", pdu.Unknown, uint64(70), "a", "b")).HandOver()
		next := b.deploy("shop", number("up", 1), count("commits", pdu.Unknown, uint64(71), "a"))
		next.set(count("errors", pdu.Unknown, uint64(1), "500"), count("commits", pdu.Unknown, uint64(72), "a", "b"))
		time.Sleep(time.Second)
		b.listing()
		b.want("0:500=2, 0:a=72 1:b=72", "shop.errors", "shop.commits")
	})
}

func TestAClientThatIsRefusedGetsNoTotals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, columns := newBench(t, Options{}), append(waits(pdu.Own, 1, "-inf-1 1-inf", 1, 0), count("n", pdu.Own, uint64(1)))
		b.deploy("shop/a", columns...).HandOver()
		b.deploy("shop/b", columns...).spoil = func(v *pdu.Vector) { v.Code = pcp.ErrPermission }
		b.want(fmt.Sprintf("%v, %[1]v", pcp.ErrPermission), "shop.n", "shop.wait.all.count")
	})
}

func TestAHistogramOverRunsAndReplicas(t *testing.T) {
	const ranges = "-inf-0.1 0.1-1 1-2 2-inf"
	all := []string{"shop.wait.all.count", "shop.wait.all.sum", "shop.wait.all.p99"}
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Options{})
		a := b.deploy("shop/a", waits(pdu.Own, 9, ranges, 180, 0, 0, 0)...)
		c := b.deploy("shop/c", waits(pdu.Own, 30, ranges, 0, 0, 20, 0)...)
		b.want("200, 39, 1.9", all...)
		b.want("0:-inf-0.1=180 1:0.1-1=0 2:1-2=20 3:2-inf=0", "shop.wait.all.bucket")
		b.want("200, 39, none", all...)
		if got := b.fetch(func(pcp.InDomID) func(int32) bool { return func(id int32) bool { return id == 2 } }, "shop.wait.all.bucket", all[0]); got != "2:1-2=20, 200" {
			t.Errorf("with a profile, got %q", got)
		}

		c.set(waits(pdu.Own, 80, ranges, 0, 100, 20, 0)...)
		c.HandOver()
		a.Leave()
		b.deploy("shop/c", waits(pdu.Own, 0, ranges, 0, 0, 0, 0)...)
		b.want("300, 89, 0.991", all...)

		a = b.deploy("shop/a", waits(pdu.Own, 4, "-inf-5 5-inf", 1, 0)...)
		time.Sleep(3 * time.Hour)
		b.want("301, 93", all[:2]...)
		wantText(t, b.fetch(nil, "shop.wait.all.bucket"), ":2-5=1")

		a.set(waits(pdu.Own, 4, "-inf-5 5-inf -inf-4 4-5", 0, 0, 0, 1)...) // A new bound renames a bucket.
		a.spoil = func(v *pdu.Vector) {
			if len(v.Instances) > 1 {
				v.Data, v.Instances = v.Data[len(v.Data)/4:], v.Instances[1:]
			}
		}
		b.want("301, 93", all[:2]...)
	})
}

func TestAMirroredHistogramIsNotAddedToItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Options{})
		first := b.deploy("shop", waits(pdu.Unknown, 5, "-inf-1 1-inf", 10, 0)...)
		b.deploy("shop", waits(pdu.Unknown, 6, "-inf-1 1-inf", 11, 0)...)
		first.HandOver()
		b.want("11", "shop.wait.all.count")
	})
}

// Whatever the order of deployments, fetches and restarts of the hub, the totals never fall, and come to what was counted.
func TestTotalsEqualWhatWasCounted(t *testing.T) {
	type process struct {
		*fake
		who     Publisher
		counted uint64
	}
	columns := func(n uint64) []column {
		return append(waits(pdu.Own, float64(n), "-inf-1 1-inf", n, 0), count("n", pdu.Own, n))
	}
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			random, o := rand.New(rand.NewPCG(seed, 1)), Options{StateDir: t.TempDir()}
			b := newBench(t, o)
			var running []*process
			connect := func(p *process) {
				p.fake = &fake{columns: columns(p.counted)}
				p.Process, _ = b.Join(p.who, p.fake)
				check(t, p.Refresh(b.Deadline()))
			}
			start := func() {
				time.Sleep(time.Second)
				running = append(running, &process{who: Publisher{Name: "shop", Started: time.Now()}})
				connect(running[len(running)-1])
			}
			var counted, served uint64
			fetch := func() {
				now, err := strconv.ParseUint(b.fetch(nil, "shop.n"), 10, 64)
				if err != nil || now < served || now > counted {
					t.Fatalf("seed %d: of %d, first %d and then %d were served (%v)", seed, counted, served, now, err)
				}
				served = now
			}
			for start(); counted < 300; {
				switch i := random.IntN(len(running)); random.IntN(12) {
				case 0:
					if len(running) < 3 {
						start()
					}
				case 1, 2:
					if len(running) > 1 {
						running[i].HandOver()
						running = append(running[:i], running[i+1:]...)
					}
				case 3:
					b.Close()
					b = newBench(t, o)
					for _, i := range random.Perm(len(running)) {
						connect(running[i])
					}
				case 4, 5:
					fetch()
				default:
					running[i].counted, counted = running[i].counted+3, counted+3
					running[i].set(columns(running[i].counted)...)
				}
			}
			start()
			for _, p := range running[:len(running)-1] {
				p.HandOver()
			}
			b.want(fmt.Sprintf("%d, %[1]d, %[1]d", counted), "shop.n", "shop.wait.all.count", "shop.wait.all.sum")
		})
	}
}

func openTotals(t *testing.T, text string) (bench, *bytes.Buffer) {
	t.Helper()
	dir, log := t.TempDir(), new(bytes.Buffer)
	check(t, os.CopyFS(dir, os.DirFS("testdata/v2")))
	if text != "" {
		check(t, os.WriteFile(filepath.Join(dir, "470.hub/shop/totals"), []byte(text), 0o644))
	}
	b := newBench(t, Options{StateDir: dir, Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))})
	b.join("shop", append(waits(pdu.Own, 1, "-inf-1 1-inf", 1, 0), count("n", pdu.Own, uint64(1)))...)
	return b, log
}

func TestTotalsOfVersion1(t *testing.T) {
	b, log := openTotals(t, "")
	if b.want("41, 8, 3.5", "shop.n", "shop.wait.all.count", "shop.wait.all.sum"); log.Len() > 0 {
		t.Errorf("the log has %s", log)
	}
}

func FuzzTotalsFile(f *testing.F) {
	sample, _ := os.ReadFile("testdata/v2/470.hub/shop/totals")
	f.Add(string(sample))
	f.Fuzz(func(t *testing.T, text string) {
		b, log := openTotals(t, text)
		if b.fetch(nil, "shop.n", "shop.wait.all.p99", "shop.wait.all.bucket"); strings.Contains(log.String(), "internal error") {
			t.Error(log)
		}
	})
}
