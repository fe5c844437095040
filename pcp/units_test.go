package pcp

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// classicUnits returns every scale of space, time and count at several powers, in all combinations of a few.
func classicUnits() []Units {
	var all []Units
	for _, power := range []int{-8, -2, -1, 1, 2, 7} {
		for dim, scales := range [][2]int{dimSpace: {0, 15}, dimTime: {0, 15}, dimCount: {-8, 7}} {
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

func withPhysicalUnits() (all []Units) {
	for _, p := range physicalUnits {
		u := p.units
		all = append(all, u, u.Per(Seconds), Count.Per(u), KiB|u, Bytes.Per(u).Per(Hours))
	}
	return all
}

// askLibpcp returns how libpcp spells each of units, and what it reads each of texts as.
func askLibpcp(t *testing.T, units []Units, texts []string) (spelt, read []string) {
	t.Helper()
	var input strings.Builder
	for i, u := range units {
		fmt.Fprintf(&input, "%x %s\n", uint32(u), texts[i])
	}
	out, err := pcplab.NewTree(t).RunInput(input.String(), pcplab.BuildC(t, "units", "testdata/units.c"))
	pcplab.Check(t, err)
	for line := range strings.Lines(out) {
		first, second, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		spelt, read = append(spelt, cmp.Or(first, "none")), append(read, second)
	}
	if len(read) != len(units) {
		t.Fatalf("%d answers to %d questions", len(read), len(units))
	}
	return spelt, read
}

func knowsPhysicalUnits(t *testing.T) bool {
	t.Helper()
	return !strings.HasPrefix(pcplab.Need(t).Get("PCP_VERSION"), "6.")
}

func TestUnitsAreSpeltAsLibpcpDoes(t *testing.T) {
	// libpcp spells ten counts squared as it does a hundred counts, so it is no guide to those.
	all := slices.DeleteFunc(classicUnits(), func(u Units) bool {
		count := u.factors()[dimCount]
		return count.scale == 1 && count.power*count.power > 1
	})
	if knowsPhysicalUnits(t) {
		all = append(all, withPhysicalUnits()...)
	}
	var texts []string
	for _, u := range all {
		texts = append(texts, u.String())
	}
	spelt, read := askLibpcp(t, all, texts)
	for i, u := range all {
		if texts[i] != spelt[i] {
			t.Errorf("%#08x is %q here and %q in libpcp", uint32(u), u, spelt[i])
		}
		if want := fmt.Sprintf("%08x*1", uint32(u)); u != 0 && read[i] != want {
			t.Errorf("libpcp reads %q as %s, not %s", u, read[i], want)
		}
	}
}

// randomUnitsText returns a spelling that libpcp may or may not accept.
func randomUnitsText(random *rand.Rand) string {
	pick := func(choices string) string {
		all := strings.Split(choices, "|")
		return all[random.IntN(len(all))]
	}
	power := func() string { return pick("||||||^0|^1|^2|^-1|^7|^-8|^9") }
	side := func() (text string) {
		for range random.IntN(4) {
			switch random.IntN(6) {
			case 0:
				text += pick("|K|M|G|T|P|E|Z|Y|Ki|Mi|Ei|Yi|Kilo|Mega|Giga|Tera|Peta|Exa|Zetta|Yotta|Kibi|Mebi|Gibi|Tebi|Pebi|Exbi|Zebi|Yobi") + pick("B|byte|bytes") + power()
			case 1:
				text += pick("|n|u|m|nano|micro|milli") + pick("s|sec|second|seconds") + power()
			case 2:
				text += pick("min|minute|minutes|h|hr|hour|hours|time-2|space-1|space-12") + power()
			case 3:
				text += pick("count x 10|count x 10^1|count" + power() + "|counts|count x 10^3" + power() + "|count x 10^-2" + power())
			case 4:
				text += pick("4|1024|-1|.5|2.|1e3|1.5E-2|0x10 ") + pick(" |")
				continue
			default: // This comes last, as PCP 7's parser loops for ever if something wrong follows.
				return text + physicalUnits[random.IntN(len(physicalUnits))].name
			}
			text += pick(" | |  |\t")
		}
		return text
	}
	text := side() + pick("|/"+side()+"|/ "+side())
	return pick(text + "|" + strings.ToLower(text) + "|" + strings.ToUpper(text))
}

func TestUnitsAreReadAsLibpcpDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	texts := make([]string, 20_000)
	for i := range texts {
		texts[i] = randomUnitsText(random)
	}
	_, read := askLibpcp(t, make([]Units, len(texts)), texts)
	accepted := 0
	for i, text := range texts {
		want, _, ok := strings.Cut(read[i], "*")
		if !ok {
			continue
		}
		accepted++
		if u, err := ParseUnits(text); err != nil || fmt.Sprintf("%08x", uint32(u)) != want {
			t.Errorf("%q: got %08x, %v; libpcp has %s", text, uint32(u), err, want)
		}
	}
	if accepted < len(texts)/4 {
		t.Errorf("libpcp accepted only %d spellings", accepted)
	}
}

func TestUnitsParseAsTheyPrint(t *testing.T) {
	for _, u := range append(classicUnits(), withPhysicalUnits()...) {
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
		"Kibibytes": KiB, "4 Kbyte": KiB, "temperature (C)": Celsius, "°C": Celsius, "power (W)": Watts, "count^2 x 10^3": 0x00200300,
		"ms": Milliseconds, "us": Microseconds, "/ sec": Units(0).Per(Seconds), "count\t/ min\r\n": Count.Per(Minutes),
	} {
		if got, err := ParseUnits(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for text, culprit := range map[string]string{
		"furlong": "furlong", "byte / sec / sec": "/", "sec ms": "ms", "power (W) / V": "V", "power (hp)": "power",
		"byte^9": "byte^9", "byte^x": "byte^x", "count x 10^8": "10^8", "count x 3": "3",
	} {
		if _, err := ParseUnits(text); !errors.Is(err, ErrUnit) || !strings.Contains(err.Error(), `"`+culprit+`"`) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func FuzzParseUnits(f *testing.F) {
	for _, seed := range []string{"Kbyte / sec", "count x 10^-3", "byte^2 °C / ms^-1", "none", "/", "4e3KB power (W) / count x 10^3^2"} {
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
