package view

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"
	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/fakeagent"
	"github.com/pmdago/pmda/pcp"
)

func newSampler(t *testing.T, fake *fakeagent.Agent, f Filter) *Sampler {
	t.Helper()
	a, err := pmcd.Connect(t.Context(), fake.Pipe(), pmcd.Options{Handshake: time.Minute, Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	return &Sampler{Client: a.NewClient(nil), Filter: f}
}

func sample(t *testing.T, s *Sampler) *Snapshot {
	t.Helper()
	snapshot, err := s.Sample(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func printed(p Printer, s *Snapshot) string {
	var out strings.Builder
	p.Out = &out
	_ = p.Print(s)
	return out.String()
}

func contents(s *Snapshot) string {
	var words []string
	for _, m := range s.Metrics {
		for _, v := range m.Values {
			words = append(words, fmt.Sprintf("%s[%s]", strings.TrimPrefix(m.Name, "fake."), v.Instance.Name))
		}
	}
	return strings.Join(words, " ")
}

func single(at int, sem pcp.Sem, units pcp.Units, v pcp.Value) *Snapshot {
	desc := pcp.Desc{Type: v.Type(), InDom: pcp.NullInDom, Sem: sem, Units: units}
	return &Snapshot{
		Time:    time.Unix(int64(at), 0),
		Metrics: []Metric{{Metric: pmcd.Metric{Name: "m", Desc: desc}, Described: true, Values: []Value{{Value: v}}}},
	}
}

func TestPrint(t *testing.T) {
	t.Parallel()
	s := newSampler(t, fakeagent.New(), Filter{Names: []string{"fake.count", "*.size"}})
	s.Help, s.Labels = true, true
	snapshot := sample(t, s)
	const short = "fake.count      1 count\nfake.disk.size\n  sda           100 Gbyte\n  sdb spare     200 Gbyte\n"
	if got := printed(Printer{}, snapshot); got != short {
		t.Errorf("got:\n%s", got)
	}
	const long = `fake.disk.size
  | about fake.disk.size
  | id 400.1.0, int32, instant, units Gbyte, indom 400.7
  | labels {"agent":"fake","slot":0}
  sda           100 Gbyte  {"slot":1}
`
	if got := printed(Printer{Long: true}, snapshot); !strings.Contains(got, long) {
		t.Errorf("got:\n%s", got)
	}
}

func TestFilters(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		filter Filter
		want   string
	}{
		{Filter{Names: []string{"fake.dis"}}, ""},
		{Filter{Names: []string{"fake.c*"}}, "count[]"},
		{Filter{Text: "ABOUT fake.c"}, "count[]"},
		{Filter{Text: "count ABOUT"}, "count[]"},
		{Filter{Text: "count disk"}, ""},
		{Filter{Labels: []string{"slot=0"}}, "count[]"}, // the instances override it
		{Filter{Names: []string{"fake.disk"}, Labels: []string{"agent", "slot=1"}}, "disk.model[sda] disk.size[sda]"},
		{Filter{Labels: []string{"absent"}}, ""},
	} {
		if got := contents(sample(t, newSampler(t, fakeagent.New(), tc.filter))); got != tc.want {
			t.Errorf("%+v selects %q, want %q", tc.filter, got, tc.want)
		}
	}
}

func TestSamplerFollowsNewNames(t *testing.T) {
	t.Parallel()
	fake := fakeagent.New()
	fake.Tamper = fakeagent.Replace(func(r *pdu.Result) pdu.Message {
		fake.Metrics["fake.counted"], r.Seconds = fake.Metrics["fake.count"], pdu.NamesChanged
		return r
	})
	s := newSampler(t, fake, Filter{Names: []string{"fake.c*"}})
	if first, second := contents(sample(t, s)), contents(sample(t, s)); first != "count[]" || second != "count[] counted[]" {
		t.Errorf("got %q, then %q", first, second)
	}
}

func TestSampleWhenReady(t *testing.T) {
	t.Parallel()
	synctest.Test(t, testSampleWhenReady)
}

func testSampleWhenReady(t *testing.T) {
	fake, fetches := fakeagent.New(), 0
	fake.Tamper = fakeagent.Replace(func(r *pdu.Result) pdu.Message {
		if fetches++; fetches < 3 {
			return &pdu.Error{Code: pcp.ErrAgain}
		}
		return r
	})
	s, err := newSampler(t, fake, Filter{}).SampleWhenReady(t.Context(), time.Minute)
	if err != nil || s.Metrics[0].Values[0].Value.String() != "3" {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestRates(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		units         pcp.Units
		before, after uint64
		want          string
	}{
		{pcp.Count, 10, 15, "15 count  (2.50 /s)"},
		{pcp.KiB, 0, 3072, "3072 Kbyte  (1.50 MiB/s)"},
		{pcp.Milliseconds, 0, 500, "500 millisec  (25.0 %)"},
		{0, math.MaxUint64 - 2, math.MaxUint64, "18446744073709551615  (1 /s)"},
		{0, 9, 3, "3"}, // a reset has no rate
	} {
		var h History
		h.Add(single(1, pcp.Counter, tc.units, pcp.ValueOf(tc.before)))
		after := single(3, pcp.Counter, tc.units, pcp.ValueOf(tc.after))
		h.Add(after)
		if got := printed(Printer{History: &h}, after); !strings.Contains(got, "m  "+tc.want+"\n") {
			t.Errorf("got %q, want %q", got, tc.want)
		}
	}
}

func TestSparkline(t *testing.T) {
	t.Parallel()
	for want, points := range map[string][]float64{
		"▁▂▅█": {99, 0, 1, 4, 7}, "▁▁": {0, 0}, "▁ █": {-math.MaxFloat64, math.NaN(), math.MaxFloat64}, "▁▁▁": {1000, 1000.1, 999.9},
	} {
		if got := sparkline(points, 4); got != want {
			t.Errorf("sparkline(%v) = %q, want %q", points, got, want)
		}
	}
}

func TestEventsAndOddNumbers(t *testing.T) {
	t.Parallel()
	events := single(1, pcp.Discrete, 0, pcp.EventsValue(
		pcp.Event{Flags: pcp.EventStart, Params: []pcp.EventParam{{PMID: 5, Value: pcp.ValueOf("a\nb")}}}, pcp.Event{Missed: 3}))
	events.names = map[pcp.PMID]string{5: "m.line"}
	if got := printed(Printer{}, events); !strings.Contains(got, `(start) m.line="a\nb"`) || !strings.Contains(got, "missed 3 events") {
		t.Errorf("got:\n%s", got)
	}
	for want, s := range map[string]*Snapshot{
		`"params":[{"name":"m.line","value":"a\nb"}]`: events,
		`"long_help":""`:               events,
		`"value":"NaN"`:                single(1, pcp.Instant, 0, pcp.ValueOf(math.NaN())),
		`"value":18446744073709551615`: single(1, pcp.Instant, 0, pcp.ValueOf(uint64(math.MaxUint64))),
	} {
		var out strings.Builder
		if err := PrintJSON(&out, s, new(History)); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("got %s, %v; want %s", &out, err, want)
		}
	}
}

// parseKeys decodes what a terminal sends, as the program does.
func parseKeys(typed string) (keys []tea.KeyPressMsg) {
	var decoder uv.EventDecoder
	for input := []byte(typed); len(input) > 0; {
		n, event := decoder.Decode(input)
		if key, ok := event.(uv.KeyPressEvent); ok {
			keys = append(keys, tea.KeyPressMsg(key))
		}
		input = input[max(n, 1):]
	}
	return keys
}

func TestLiveView(t *testing.T) {
	t.Parallel()
	s := newSampler(t, fakeagent.New(), Filter{})
	s.Help = true
	b := &liveView{title: "fake", interval: time.Second}
	for i := range int64(3) {
		snapshot := sample(t, s)
		snapshot.Time = time.Unix(2*i+1, 0)
		b.add(snapshot)
	}
	for _, step := range []struct{ typed, shows, hides string }{
		{"", "▌ fake.count 0.5 /s ▁▁", "fake.disk.size"},
		{"r", "fake.count 3 count", "/s "},
		{"G", "▌ sdb spare 200 Gbyte", "fake.count"},
		{"\x1b[A", "about fake.disk.size", "▌ sdb"},
		{"/Sdq\x7fa\r", `sda "model of sda"`, "spare"},
		{"/x", "nothing matches", "model"},
		{"\x1b", "fake.count", "/Sda"},
		{" ", "PAUSED", "every"},
	} {
		for _, k := range parseKeys(step.typed) {
			if b.press(k) {
				t.Fatalf("%q ended the view", step.typed)
			}
		}
		screen := strings.Join(b.draw(80, 10, false), "\n")
		if words := strings.Join(strings.Fields(screen), " "); !strings.Contains(words, step.shows) || strings.Contains(words, step.hides) {
			t.Fatalf("after %q, want %q and no %q:\n%s", step.typed, step.shows, step.hides, screen)
		}
	}
	if !b.press(parseKeys("q")[0]) {
		t.Error("q did not end the view")
	}
}

// Whatever an agent sends and a user types, the output is printable and fits.
func FuzzOutputIsSafe(f *testing.F) {
	f.Add("\x1b]0;title\a\r\u009b\u202e\xff\x7f\U000e0001", "j/\x1b[5~\x1b[", uint8(80), uint8(24))
	f.Add("日本語のとても長い名前", "Gr", uint8(21), uint8(9))
	f.Add("a.b\x1b.c", "shhlcz/a b", uint8(40), uint8(12))
	f.Add("", "\x1b[6~", uint8(1), uint8(1))
	f.Fuzz(func(t *testing.T, text, typed string, width, height uint8) {
		s := single(1, pcp.Instant, 0, pcp.ValueOf(text))
		m := &s.Metrics[0]
		m.Desc.InDom, m.Values[0].Instance.Name = 1, text
		m.Name, m.Help, m.LongHelp, m.Labels = text, text, text, pcp.Labels{pcp.NewLabel(text, text), pcp.JSONLabel("j", text)}
		var document strings.Builder
		if err := PrintJSON(&document, s, nil); err != nil || !json.Valid([]byte(document.String())) {
			t.Errorf("JSON %s: %v", &document, err)
		}
		b := &liveView{title: text}
		b.add(s)
		for _, k := range parseKeys(typed) {
			b.press(k)
		}
		screen := b.draw(int(width), int(height), false)
		for i, line := range screen {
			if i >= int(height) || ansi.StringWidth(line) > int(width) {
				t.Errorf("line %d does not fit %d by %d: %q", i, width, height, line)
			}
		}
		all := printed(Printer{Long: true}, s) + document.String() + strings.Join(screen, "")
		if !utf8.ValidString(all) || strings.ContainsFunc(all, func(r rune) bool { return r != '\n' && !strconv.IsGraphic(r) }) {
			t.Errorf("unprintable output: %q", all)
		}
	})
}

func TestParseValue(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		typ        pcp.Type
		text, want string
	}{
		{pcp.TypeInt32, " -010 ", "-10"},
		{pcp.TypeInt32, "2147483648", `"2147483648" is no int32: value out of range`},
		{pcp.TypeUint64, "-1", `"-1" is no uint64: invalid syntax`},
		{pcp.TypeUint32, "true", "1"},
		{pcp.TypeFloat32, "1.5", "1.5"},
		{pcp.TypeString, " as is ", " as is "},
		{pcp.TypeAggregate, "00FF", "00ff"},
	} {
		v, err := parseValue(tc.typ, tc.text)
		if got := v.String(); err == nil && (got != tc.want || v.Type() != tc.typ) || err != nil && err.Error() != tc.want {
			t.Errorf("%v %q: got %s, %v; want %s", tc.typ, tc.text, got, err, tc.want)
		}
	}
}

func FuzzParseAssignment(f *testing.F) {
	f.Add("a.b", "k=[v] 1", "x]=y")
	f.Add("a", "", "[=")
	f.Fuzz(func(t *testing.T, metric, instance, text string) {
		written := metric + "=" + text
		if instance != "" {
			written = metric + "[" + instance + "]=" + text
		}
		got, err := ParseAssignment(written)
		plain := metric != "" && metric == strings.TrimSpace(metric) && !strings.ContainsAny(metric, "[=") && !strings.Contains(instance, "]=")
		if plain && (err != nil || got != Assignment{metric, instance, text}) {
			t.Errorf("%q gave %+v, %v", written, got, err)
		}
	})
}
