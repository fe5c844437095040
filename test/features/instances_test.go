package features

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestAnyNameKeepsItsRowAndIDAcrossARestart(t *testing.T) {
	t.Parallel()
	// Each name, and what clients see if that differs.
	rows := [][2]string{
		{"eu east"}, {"eu west", "eu_west"}, {"eu", "eu#2"}, {"[kworker/0:1]"}, {"[abc] def"}, {"two\nlines"}, {"größe 世界"},
		{" leading"}, {"trailing "}, {`back\slash`}, {"cr\r"}, {strings.Repeat("long", 400)}, {"", "(empty)"},
	}
	var names []string
	for _, row := range rows {
		names = append(names, row[0])
	}
	var ids [2]map[string]int
	state := t.TempDir()
	for run := range ids {
		t.Run(fmt.Sprint("run ", run), func(t *testing.T) {
			pmcd := lab{agent: pmda.Agent{StateDir: state}}.start(t, registry(t, lengths("demo.length", &pmda.InDom{Name: "demo.word"}, fixed(names...))))
			out := pmcd.Output(t, "pminfo", "-f", "demo.length")
			ids[run] = instanceIDs(out)
			for _, row := range rows {
				shown := row[0]
				if row[1] != "" {
					shown = row[1]
				}
				wantAll(t, out, fmt.Sprintf(`"%s"] value %d`+"\n", shown, len(row[0])))
			}
			wantAll(t, pmcd.Output(t, "pmval", "-s", "1", "-i", "eu_west", "demo.length"), " 7")
		})
		slices.Reverse(names)
	}
	if !maps.Equal(ids[0], ids[1]) {
		t.Errorf("ids %v\nbecame %v", ids[0], ids[1])
	}
}

func TestInstancesComeAndGo(t *testing.T) {
	t.Parallel()
	var names atomic.Pointer[[]string]
	pmcd := lab{}.start(t, registry(t, lengths("demo.length", &pmda.InDom{Name: "demo.word"}, func() []string { return *names.Load() })))
	for _, want := range []map[string]int{{"a": 0}, {"a": 0, "b": 1}, {"c": 2}, {}, {"c": 2, "b": 1, "a": 0}} {
		names.Store(new(slices.Collect(maps.Keys(want))))
		if got := instanceIDs(attempt(pmcd, "pminfo", "-f", "demo.length")); !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		wantAll(t, pmcd.Output(t, "pmprobe", "-I", "demo.length"), fmt.Sprint("demo.length ", len(want)))
	}
}

func TestChurnLeavesTheStateSmall(t *testing.T) {
	t.Parallel()
	const each = 200
	var generation atomic.Int32
	table := lengths("demo.length", &pmda.InDom{Name: "demo.word", Expire: time.Millisecond}, func() (names []string) {
		for i := range each {
			names = append(names, fmt.Sprintf("gen%d-%d", generation.Load(), i))
		}
		return append(names, "steady")
	})
	pmcd := lab{}.start(t, registry(t, table))
	owners := map[int]string{}
	fetch := func() {
		for name, id := range instanceIDs(pmcd.Output(t, "pminfo", "-f", "demo.length")) {
			if owner, taken := owners[id]; taken && owner != name {
				t.Fatalf("id %d went from %s to %s", id, owner, name)
			}
			owners[id] = name
		}
	}
	for range 10 {
		generation.Add(1)
		fetch()
	}
	pcplab.Eventually(t, func() error {
		fetch()
		files, err := filepath.Glob(filepath.Join(pmcd.StateDir(), "*"))
		must(t, err)
		saved := 0
		for _, file := range files {
			text, _ := os.ReadFile(file) // it may be a temporary one, now gone
			saved += strings.Count(string(text), "gen")
		}
		if saved != each {
			return fmt.Errorf("%d names are saved, and %d are in use", saved, each)
		}
		return nil
	})
}

func TestAuthorsOwnIDs(t *testing.T) {
	t.Parallel()
	table := lengths("demo.length", &pmda.InDom{Name: "demo.process", Numbered: true}, nil)
	table.Collect = func(_ context.Context, rows *pmda.Rows[string]) error {
		rows.AddID(4242, "sshd -D", "sshd -D")
		rows.AddID(1, "init", "init")
		return nil
	}
	got := instanceIDs(lab{}.start(t, registry(t, table)).Output(t, "pminfo", "-f", "demo.length"))
	if want := map[string]int{"1 init": 1, "4242 sshd -D": 4242}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// A large reply reuses parts of the last one, which must never show.
func TestLargeTableChangesBetweenFetches(t *testing.T) {
	t.Parallel()
	var names atomic.Pointer[[]string]
	pmcd := lab{}.start(t, registry(t, lengths("demo.length", &pmda.InDom{Name: "demo.word"}, func() []string { return *names.Load() })))
	words := make([]string, 3000)
	for i := range words {
		words[i] = fmt.Sprint(strings.Repeat("w", 1+i%7), i)
	}
	reversed, replaced := slices.Clone(words), slices.Clone(words)
	slices.Reverse(reversed)
	replaced[1500] = "newcomer"
	for round, rows := range [][]string{words, words, replaced, replaced, reversed, words[:2500], words} {
		names.Store(&rows)
		out := pmcd.Output(t, "pminfo", "-f", "demo.length")
		if got := strings.Count(out, "] value "); got != len(rows) {
			t.Fatalf("round %d: got %d values, want %d", round, got, len(rows))
		}
		for _, name := range rows {
			if want := fmt.Sprintf(`"%s"] value %d`+"\n", name, len(name)); !strings.Contains(out, want) {
				t.Fatalf("round %d: no %q", round, want)
			}
		}
	}
}

func TestProfileSelectsSmallAndLargeIDs(t *testing.T) {
	t.Parallel()
	table := lengths("demo.length", &pmda.InDom{Name: "demo.process", Numbered: true}, nil)
	table.Collect = func(_ context.Context, rows *pmda.Rows[string]) error {
		for id, name := range map[int32]string{1: "a", 2: "bb", 4_000_000: "ccc", 4_000_001: "dddd"} {
			rows.AddID(id, name, name)
		}
		return nil
	}
	out := lab{}.start(t, registry(t, table)).Output(t, "pmval", "-s", "1", "-w", "15", "-i", "2,4000000", "demo.length")
	wantAll(t, strings.Join(strings.Fields(out), " "), "2 4000000 2 3")
}
