package pcp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// classicUnits returns every scale of space, time and count at several powers, in all combinations of a few.
func classicUnits() []Units {
	var all []Units
	for _, power := range []int{-7, -2, -1, 1, 2, 7} {
		for dim, scales := range [][2]int{dimSpace: {0, 8}, dimTime: {0, 5}, dimCount: {-8, 7}} {
			for scale := scales[0]; scale <= scales[1]; scale++ {
				var f [dimensions]factor
				f[dim] = factor{power, scale}
				all = append(all, packUnits(f))
			}
		}
	}
	for i := range 4 * 4 * 4 {
		all = append(all, packUnits([dimensions]factor{{i%4 - 1, 2}, {i/4%4 - 2, 1}, {i/16 - 1, 3}}))
	}
	return all
}

func TestUnitsAreSpeltAsLibpcpDoes(t *testing.T) {
	program := pcplab.BuildC(t, "units", "testdata/units.c")
	// libpcp spells a scaled count squared as it does a hundred counts, so it is no guide to those.
	all := slices.DeleteFunc(classicUnits(), func(u Units) bool {
		count := u.factors()[dimCount]
		return count.scale != 0 && count.power*count.power > 1
	})
	var input strings.Builder
	for _, u := range all {
		fmt.Fprintf(&input, "%x %v\n", uint32(u), u)
	}
	out, err := pcplab.NewTree(t).RunInput(input.String(), program)
	pcplab.Check(t, err)
	lines := strings.Split(strings.TrimSuffix(out, "\n"), "\n")
	if len(lines) != len(all) {
		t.Fatalf("%d answers to %d units", len(lines), len(all))
	}
	for i, u := range all {
		spelt, read, _ := strings.Cut(lines[i], "\t")
		if u.String() != cmp.Or(spelt, "none") {
			t.Errorf("%#08x is %q here and %q in libpcp", uint32(u), u, spelt)
		}
		if want := fmt.Sprintf("%08x*1", uint32(u)); u != 0 && read != want {
			t.Errorf("libpcp reads %q as %s, not %s", u, read, want)
		}
	}
}

func TestUnitsParseAsTheyPrint(t *testing.T) {
	all := classicUnits()
	for u := range physicalNames {
		all = append(all, u, u.Per(Seconds), Count.Per(u))
	}
	for _, u := range all {
		if got, err := ParseUnits(u.String()); got != u || err != nil {
			t.Errorf("%q: got %#x, %v; want %#x", u, uint32(got), err, uint32(u))
		}
	}
}

func TestUnitsOnTheWire(t *testing.T) {
	for u, want := range map[Units]uint32{
		MiB.Per(Seconds):                0x1f023000,
		Seconds:                         0x01003000,
		Celsius:                         0x09,
		Count.Per(Seconds).Per(Seconds): 0x0e103000,
		Seconds.Per(Seconds):            0,
	} {
		if uint32(u) != want {
			t.Errorf("%v is %#x, want %#x", u, uint32(u), want)
		}
	}
}

func TestParseUnits(t *testing.T) {
	for text, want := range map[string]Units{
		"": 0, " None ": 0, "bytes": Bytes, "KiB/s": KiB.Per(Seconds), "Megabytes / hour": MiB.Per(Hours),
		"ms": Milliseconds, "us": Microseconds, "/ sec": Units(0).Per(Seconds), "count\t/ min\r\n": Count.Per(Minutes),
	} {
		if got, err := ParseUnits(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for text, culprit := range map[string]string{
		"furlong": "furlong", "byte /": "/", "byte / sec / sec": "/", "sec / ms": "ms",
		"byte^0": "byte^0", "byte^9": "byte^9", "byte^x": "byte^x", "count x 10^8": "10^8", "count x 3": "3",
	} {
		if _, err := ParseUnits(text); !errors.Is(err, ErrUnit) || !strings.Contains(err.Error(), `"`+culprit+`"`) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func FuzzParseUnits(f *testing.F) {
	for _, seed := range []string{"Kbyte / sec", "count x 10^-3", "byte^2 °C / ms^-1", "none", "/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		u, err := ParseUnits(text)
		if err != nil {
			return
		}
		if again, err := ParseUnits(u.String()); again != u || err != nil {
			t.Errorf("%q is %q, which is %v, %v", text, u, again, err)
		}
	})
}
