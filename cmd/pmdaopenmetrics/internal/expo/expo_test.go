package expo

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func parseLine(line string) (s Series, value float64, err error) {
	length, err := s.Parse([]byte(line))
	rest := []byte(line[length:])
	if err == nil {
		rest, err = Value(rest)
	}
	if err == nil {
		value, err = Float(rest)
	}
	return s, value, err
}

var lines = map[string]string{
	`up 1`:                               `up [] 1`,
	"up\t \t1.5 1700000000000\r\n":       `up [] 1.5`,
	"up 1\u00a0":                         `up [] 1`,
	`up{} -2e3`:                          `up [] -2000`,
	`a:b.c {y = "2" , x="1",}NaN`:        `a:b.c [{"x" "1"} {"y" "2"}] NaN`,
	`a{le="+Inf"} +Inf # {id="}"} 1 2.5`: `a [{"le" "+Inf"}] +Inf`,
	`a{v="\"}\n\\n\t"} 1e999`:            `a [{"v" "\"}\n\\n\\t"}] +Inf`,
	`{"größe in m", "a.b"="é"} 1`:        `größe in m [{"a.b" "é"}] 1`,
	`{x="1","my.name"} 1`:                `my.name [{"x" "1"}] 1`,
	"a{city=\"Z\xfcrich\"} 1":            `a [{"city" "Zürich"}] 1`,
	`a{v="/",q="1",v="/"} 4`:             `a [{"q" "1"} {"v" "/"}] 4`,
	`up -nan`:                            `up [] NaN`,
	`up -∞`:                              `up [] -Inf`,
	`up 1_000.5`:                         `up [] 1000.5`,
	`up 1.0E10 -1.7e9 #{} NaN`:           `up [] 1e+10`,

	`size_bytes 1 234 567`:     errTrailingText.Error(),
	`Error 404 page not found`: errTrailingText.Error(),
	`up 5 ms`:                  errTrailingText.Error(),
	`up 5 NaN`:                 errTrailingText.Error(),
	`up 1 # fine`:              errTrailingText.Error(),
	`up 1 # {a="1"}`:           errTrailingText.Error(),
	`up 1 # {a="1"} 1 2 3`:     errTrailingText.Error(),
	"up 1\x00":                 errTrailingText.Error(),
	`up 1__0`:                  errNotNumber.Error(),
	`up`:                       errNoValue.Error(),
	`up{a="1"}`:                errNoValue.Error(),
	`up 1,5`:                   errNotNumber.Error(),
	`up .`:                     errNotNumber.Error(),
	`<html> 1`:                 errBadName.Error(),
	`a@b 1`:                    errBadName.Error(),
	`5xx 1`:                    errBadName.Error(),
	`{a="1"} 1`:                errNoName.Error(),
	`a{"b"} 1`:                 errTwoNames.Error(),
	`a{b="1} 1`:                errOpenQuote.Error(),
	`a{b="1" 1`:                errOpenBrace.Error(),
	`a{b=1} 1`:                 errLabelValue.Error(),
	`a{="1"} 1`:                errLabelName.Error(),
	`a{b="1" c="2"} 1`:         errComma.Error(),
	`a{b="1",b="2"} 1`:         errRepeatedName.Error(),
	longName + ` 1`:            errLongName.Error(),
}

var longName = strings.Repeat("a", MaxName+1)

func TestLines(t *testing.T) {
	for line, want := range lines {
		s, value, err := parseLine(line)
		got := fmt.Sprintf("%s %q %v", s.Name, s.Labels, value)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gives %s, want %s", line, got, want)
		}
	}
}

func TestFloatAgreesWithStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		digits := strconv.FormatUint(random.Uint64()>>random.IntN(64), 10)
		point := random.IntN(len(digits) + 1)
		for _, s := range []string{digits, digits[:point] + "." + digits[point:]} {
			want, _ := strconv.ParseFloat(s, 64)
			if got, err := Float([]byte(s)); got != want || err != nil {
				t.Fatalf("%s gives %v, %v; want %v", s, got, err, want)
			}
		}
	}
}

func TestIntegers(t *testing.T) {
	for s, want := range map[string]uint64{
		"18446744073709551615": math.MaxUint64, "9007199254740993.0": 1<<53 + 1, "1.2e+06": 1_200_000, "+7": 7, "3.00": 3,
		"9007199254740993.000000": 1<<53 + 1, "-0": 0, "1_000": 1000,
	} {
		if got, err := Integer([]byte(s), 64, false); got != want || err != nil {
			t.Errorf("%s gives %d, %v; want %d", s, got, err, want)
		}
	}
	for _, s := range []string{"1.5", "NaN", "+Inf", "2147483648", "1e10", "ten", ".0.0"} {
		if got, err := Integer([]byte(s), 32, true); err == nil {
			t.Errorf("%s gives the int32 %d", s, got)
		}
	}
	if got, err := Integer([]byte("-1"), 64, false); err == nil {
		t.Errorf("-1 gives the uint64 %d", got)
	}
}

func TestFamilies(t *testing.T) {
	families := ParseFamilies([]byte(`# HELP lat  Two\nlines, \\n and  "quotes".` + "\r" + `
# TYPE lat histogram
#TYPE jobs Counter
# TYPE jobs gauge
# TYPE "a b" gauge
# TYPE lat_sum gauge
# HELP only Help.
`))
	for sample, want := range map[string]string{
		"lat_bucket": "histogram|Two\nlines, \\n and \"quotes\".|_bucket",
		"lat_sum":    "gauge||",
		"lat_total":  "||",
		"jobs_total": "counter||_total",
		"a b":        "gauge||",
		"only":       "|Help.|",
	} {
		if f, suffix := families.Of(sample); f.Type+"|"+f.Help+"|"+suffix != want {
			t.Errorf("%s has %q and %q, want %q", sample, f, suffix, want)
		}
	}
}

func FuzzLine(f *testing.F) {
	for line := range lines {
		f.Add(line, `up {a="1"} 1`)
	}
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`, `"`, `\"`).Replace
	f.Fuzz(func(t *testing.T, line, other string) {
		ParseFamilies([]byte("#" + line))
		s, _, err := parseLine(line)
		if err != nil {
			return
		}
		quoted := `{"` + escape(s.Name) + `"`
		for _, l := range s.Labels {
			quoted += `,"` + escape(l.Name) + `"="` + escape(l.Value) + `"`
		}
		if again, _, err := parseLine(quoted + "} 1"); err != nil || again.Name != s.Name || !slices.Equal(again.Labels, s.Labels) {
			t.Errorf("%q was written as %q and read as %q, %v", s, quoted, again, err)
		}

		length, _ := s.Parse([]byte(line))
		known := line[:length]
		for _, next := range []string{other, known + other} {
			if string(GuessSeries([]byte(next), BareName([]byte(next)))) == known {
				if length, err := s.Parse([]byte(next)); next[:length] != known {
					t.Errorf("%q was taken for the series %q, but is %q, %v", next, known, next[:length], err)
				}
			}
		}
	})
}
