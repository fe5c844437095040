package main

import (
	"strings"
	"testing"
)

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
