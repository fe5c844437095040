package features

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// numberQueue's filter is a divisor. Negative numbers are what watch sends to see that a client is listening.
func numberQueue() *pmda.Queue[int] {
	return &pmda.Queue[int]{
		Metric: pmda.Metric{Name: "demo.events"},
		Params: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "demo.n"}, func(n int) int { return n })},
		Filter: func(_ context.Context, spec string) (func(int) bool, error) {
			divisor, err := strconv.Atoi(cmp.Or(spec, "1"))
			if err != nil || divisor == 0 {
				return nil, pcp.ErrBadStore
			}
			return func(n int) bool { return n < 0 || n%divisor == 0 }, nil
		},
	}
}

// watch starts pmevent, and calls ping until its output holds pong.
func watch(t *testing.T, pmcd *pcplab.PMCD, ping func(), pong string, args ...string) *pcplab.Process {
	t.Helper()
	client := pmcd.Background(t, "pmevent", append([]string{"-t", "20msec"}, args...)...)
	pcplab.Eventually(t, func() error {
		if strings.Contains(client.Output(), pong) {
			return nil
		}
		ping()
		return errors.New("pmevent shows no event")
	})
	return client
}

var numberOrGap = regexp.MustCompile(`demo\.n (\d+)\n|(\d+) missed`)

// numbersSeen returns the numbers in pmevent's output, and the sum of its counts of missed events.
func numbersSeen(output string) (numbers []int, missed int) {
	for _, match := range numberOrGap.FindAllStringSubmatch(output, -1) {
		if n, err := strconv.Atoi(match[1]); err == nil {
			numbers = append(numbers, n)
		} else {
			n, _ = strconv.Atoi(match[2])
			missed += n
		}
	}
	return numbers, missed
}

func TestEachClientSeesEachEventOnceAndInOrder(t *testing.T) {
	t.Parallel()
	queue := numberQueue()
	pmcd := lab{}.start(t, registry(t, queue))
	ping := func() { queue.Add(time.Now(), -1) }
	clients := map[int]*pcplab.Process{
		1: watch(t, pmcd, ping, "demo.n -1", "demo.events"),
		3: watch(t, pmcd, ping, "demo.n -1", "-x", "3", "demo.events"),
		5: watch(t, pmcd, ping, "demo.n -1", "-x", "5", "demo.events"),
	}
	const last = 600
	for n := 1; n <= last; n++ {
		if queue.Add(time.Now(), n); n%150 == 0 {
			clients[1].Await(t, fmt.Sprintf("demo.n %d\n", n))
		}
	}
	queue.Add(time.Now(), -2)
	for divisor, client := range clients {
		var want []int
		for n := divisor; n <= last; n += divisor {
			want = append(want, n)
		}
		if got, missed := numbersSeen(client.Await(t, "demo.n -2")); !slices.Equal(got, want) || missed != 0 {
			t.Errorf("multiples of %d: got %v, and %d missed", divisor, got, missed)
		}
	}
	wantAll(t, attempt(pmcd, "pmevent", "-s", "1", "-x", "odd", "demo.events"), "Bad input to pmstore")
}

func TestSlowClientGetsACountOfWhatItMissed(t *testing.T) {
	t.Parallel()
	queue := numberQueue()
	queue.MaxBytes = 4 << 10
	pmcd := lab{}.start(t, registry(t, queue))
	client := watch(t, pmcd, func() { queue.Add(time.Now(), -1) }, "demo.n -1", "demo.events")
	queue.Add(time.Now(), -2)
	client.Await(t, "demo.n -2")

	const last = 5000
	must(t, client.Signal(syscall.SIGSTOP))
	for n := 1; n <= last; n++ {
		queue.Add(time.Now(), n)
	}
	must(t, client.Signal(syscall.SIGCONT))
	got, missed := numbersSeen(client.Await(t, fmt.Sprintf("demo.n %d\n", last)))
	if missed == 0 || len(got)+missed != last || !slices.IsSorted(got) {
		t.Errorf("of %d events, %d were missed and these seen: %v", last, missed, got)
	}
}

func TestEventsOfBothResolutionsAndEveryParameterType(t *testing.T) {
	t.Parallel()
	for fraction, highRes := range map[string]bool{".123456 ": false, ".123456789 ": true} {
		t.Run(fmt.Sprint("high resolution ", highRes), func(t *testing.T) {
			t.Parallel()
			queue := numberQueue()
			queue.HighRes = highRes
			queue.Params = append(queue.Params,
				pmda.Col(pmda.Metric{Name: "demo.u32"}, func(int) uint32 { return 32 }),
				pmda.Col(pmda.Metric{Name: "demo.text"}, func(int) string { return "odd é" }),
				pmda.Col(pmda.Metric{Name: "demo.f32"}, func(int) float32 { return 1.5 }),
				pmda.Col(pmda.Metric{Name: "demo.bytes"}, func(int) []byte { return []byte{0, 1, 0xff} }),
				pmda.Col(pmda.Metric{Name: "demo.f64"}, func(int) float64 { return -2.25 }))
			pmcd := lab{config: pcplab.Config{Self: true}}.start(t, registry(t, queue))
			ping := func() { queue.Add(time.Unix(1700000000, 123456789), 7) }
			out := watch(t, pmcd, ping, "demo.f64 -2.25", "demo.events").Output()
			wantAll(t, out, "demo.n 7\n", "demo.u32 32\n", `demo.text "odd é"`, "demo.f32 1.5\n", "0001ff")

			// pmevent rounds times, and an archive shows that the records survive recording too.
			logger := pmcd.Record(t, "demo.events")
			pcplab.Eventually(t, func() error {
				if ping(); !strings.Contains(logger.Dump(), fraction) {
					return fmt.Errorf("no record is timed at %s", fraction)
				}
				return nil
			})
			logger.Finish(t)
		})
	}
}

func TestLogtailExample(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	path := tree.WriteFile(t, "app.txt", "history\n")
	write := func(text string) {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		must(t, err)
		_, err = file.WriteString(text)
		must(t, errors.Join(err, file.Close()))
	}
	pmcd := startProgram(t, tree, "logtail", 490, pcplab.Build(t, "./examples/logtail"), "--file", path)
	pmcd.Await(t, "event record", "pminfo", "-d", "logtail.lines")
	ping := func() { write("ping\n") }
	all := watch(t, pmcd, ping, "ping", "logtail.lines")
	some := watch(t, pmcd, ping, "ping", "-x", "^(ping|.*!)$", "logtail.lines")

	write("one\r\ntwo!\n")
	all.Await(t, "two!")
	write("three\n")
	must(t, os.Rename(path, path+".1"))
	write("four!\n")
	all.Await(t, "four!")
	must(t, os.Truncate(path, 0))
	write("five\nsix!\n")
	for want, client := range map[string]*pcplab.Process{"one two! three four! five six!": all, "two! four! six!": some} {
		var got []string
		for _, match := range regexp.MustCompile(`logtail\.text "(.*)"`).FindAllStringSubmatch(client.Await(t, `six!"`), -1) {
			if match[1] != "ping" {
				got = append(got, match[1])
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
	wantAll(t, attempt(pmcd, "pmevent", "-s", "1", "-x", "(", "logtail.lines"), "Bad input to pmstore")
	wantNoDrop(t, pmcd, "logtail")
}
