package main

import "testing"

func TestCheckFlat(t *testing.T) {
	for name, tt := range map[string]struct {
		at   func(round int) usage
		flat bool
	}{
		"warming up":       {func(r int) usage { return usage{uint64(min(r, 1)) << 30, min(r, 1)} }, true},
		"uneven":           {func(r int) usage { return usage{uint64(r%2) << 30, r % 2} }, true},
		"a byte a request": {func(r int) usage { return usage{uint64(r) * 100_000, 5} }, false},
		"goroutines":       {func(r int) usage { return usage{0, r / 3} }, false},
	} {
		var usages []usage
		for round := range rounds {
			usages = append(usages, tt.at(round))
		}
		if err := checkFlat(usages); (err == nil) != tt.flat {
			t.Errorf("%s: %v", name, err)
		}
	}
}
