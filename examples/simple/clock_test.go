package main

import (
	"slices"
	"testing"
)

func TestParseHands(t *testing.T) {
	for text, want := range map[string][2][]string{
		"":                                     {},
		"sec,min,hour\n":                       {{"sec", "min", "hour"}},
		"\uFEFF\r\n sec , min,\thour \r\n\r\n": {{"sec", "min", "hour"}},
		"hour,,hour,sec":                       {{"hour", "sec"}},
		"min,day\nsec\n":                       {{"min"}, {"day"}},
	} {
		var unknown []string
		got := parseHands(text, func(word string) { unknown = append(unknown, word) })
		if !slices.Equal(got, want[0]) || !slices.Equal(unknown, want[1]) {
			t.Errorf("%q: got %q and the unknown %q, want %q", text, got, unknown, want)
		}
	}
}

func FuzzParseHands(f *testing.F) {
	f.Add("sec,min,hour\n")
	f.Add("\uFEFFsec, sec\r\nday")
	f.Fuzz(func(t *testing.T, text string) {
		listed := parseHands(text, func(string) {})
		for i, hand := range listed {
			if hands[hand] == nil || slices.Index(listed, hand) != i {
				t.Errorf("%q lists %q", text, listed)
			}
		}
	})
}
