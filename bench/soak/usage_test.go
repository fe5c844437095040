package soak

import (
	"fmt"
	"strings"
	"testing"
)

// heapSlack allows for buffers and tables that happen to be fuller. Over a
// million requests, a leak of one word in each is far beyond it.
const heapSlack = 256 << 10

// usage is what the process holds between rounds.
type usage struct {
	heap       uint64
	goroutines int
}

func (u usage) min(v usage) usage {
	return usage{min(u.heap, v.heap), min(u.goroutines, v.goroutines)}
}

// checkFlat compares the least usage in the last three rounds with that in the
// three after the first, which is for warming up.
func checkFlat(byRound []usage) error {
	least := func(u []usage) usage { return u[0].min(u[1]).min(u[2]) }
	early, late := least(byRound[1:]), least(byRound[len(byRound)-3:])
	switch {
	case late.heap > early.heap+heapSlack:
		return fmt.Errorf("the heap grew from %d to %d KiB", early.heap>>10, late.heap>>10)
	case late.goroutines > early.goroutines:
		return fmt.Errorf("the goroutines grew from %d to %d", early.goroutines, late.goroutines)
	}
	return nil
}

func TestCheckFlat(t *testing.T) {
	for name, tt := range map[string]struct {
		at   func(round int) usage
		grew string
	}{
		"warming up":       {func(r int) usage { return usage{uint64(min(r, 1)) << 30, min(r, 1)} }, ""},
		"uneven":           {func(r int) usage { return usage{uint64(r%2) << 30, r % 2} }, ""},
		"a byte a request": {func(r int) usage { return usage{uint64(r) * 100_000, 5} }, "the heap grew"},
		"goroutines":       {func(r int) usage { return usage{0, r / 3} }, "the goroutines grew"},
	} {
		var usages []usage
		for round := range rounds {
			usages = append(usages, tt.at(round))
		}
		if err := checkFlat(usages); (err == nil) != (tt.grew == "") || err != nil && !strings.Contains(err.Error(), tt.grew) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
