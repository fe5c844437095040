package view

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// thousandRows returns sample number n of an agent with 1,000 values and two more.
// Only web.conn.limit, and web.req.count for its hosts 7 and 40, ever change.
func thousandRows(n int) *Snapshot {
	s := &Snapshot{Time: time.Unix(int64(n), 0)}
	add := func(name string, desc pcp.Desc, values ...Value) {
		s.Metrics = append(s.Metrics, Metric{Metric: pmcd.Metric{Name: name, Desc: desc}, Described: true, Values: values})
	}
	hosts := func(value func(i int) int) (values []Value) {
		for i := range 250 {
			values = append(values, Value{Instance: pcp.Instance{ID: int32(i), Name: fmt.Sprint("host", i)}, Value: pcp.ValueOf(value(i))})
		}
		return values
	}
	add("web.conn.limit", pcp.Desc{InDom: pcp.NullInDom}, Value{Value: pcp.ValueOf(min(n, 2))})
	add("web.conn.open", pcp.Desc{}, hosts(func(i int) int { return i })...)
	add("web.mem.free", pcp.Desc{Units: pcp.Bytes}, hosts(func(i int) int { return 5000 + i })...)
	add("web.mem.used", pcp.Desc{Units: pcp.MiB}, hosts(func(i int) int { return i % 3 })...)
	add("web.req.count", pcp.Desc{Sem: pcp.Counter}, hosts(func(i int) int { return 1000 - i + n*map[int]int{7: 2, 40: 9}[i] })...)
	add("web.version", pcp.Desc{InDom: pcp.NullInDom}, Value{Value: pcp.ValueOf("v1")})
	return s
}

// shownRows returns the rows on the screen without their trend lines, and the rule below them.
func shownRows(v *liveView) string {
	const height = 12
	var rows []string
	for _, line := range v.draw(80, height, false)[headerLines : height-footerLines+1] {
		if line = strings.Join(strings.Fields(strings.Trim(line, " ─"+string(bars))), " "); line != "" {
			rows = append(rows, line)
		}
	}
	return strings.Join(rows, "; ")
}

func TestAThousandRows(t *testing.T) {
	t.Parallel()
	for typed, want := range map[string]string{
		"s":              "▌ web.req.count; host40 9 /s; host7 2 /s; host0 0 /s; host1 0 /s; host2 0 /s; 1/1006 ── by rate",
		"ss":             "▌ web.mem.used; host2 2 MiB; host5 2 MiB; host8 2 MiB; host11 2 MiB; host14 2 MiB; 1/1006 ── by value",
		"ss/req 24\r":    "▌ web.req.count; host24 976; host124 876; host224 776; host240 760; host241 759; 1/14 ── by value",
		"c":              "▌ web.conn.limit 2; web.req.count; host7 2 /s; host40 9 /s; 1/4 ── changing only",
		"/HOST249 mem\r": "▌ web.mem.free; host249 5.13 KiB; web.mem.used; host249 0 MiB; 1/4",
		"/mem req\r":     "0/0",
		"z":              "▌ web.conn.* ▸ 2 metrics, 251 values; web.mem.* ▸ 2 metrics, 500 values; web.req.* ▸ 1 metric, 250 values; web.version \"v1\"; 1/4",
		"zs":             "▌ web.req.* ▸ 1 metric, 250 values; web.conn.* ▸ 2 metrics, 251 values; web.mem.* ▸ 2 metrics, 500 values; web.version \"v1\"; 1/4 ── by rate",
		"zj\x1b[C":       "web.conn.* ▸ 2 metrics, 251 values; ▌ web.mem.free ▸ 250 values; web.mem.used ▸ 250 values; web.req.* ▸ 1 metric, 250 values; web.version \"v1\"; 2/5",
		"cG\x1b[D":       "web.conn.limit 2; ▌ web.req.count ▸ 2 values; 2/2 ── changing only",
		"cGhh":           "web.conn.limit 2; ▌ web.req.* ▸ 1 metric, 2 values; 2/2 ── changing only",
		"jjhhhh":         "▌ web.* ▸ 6 metrics, 1002 values; 1/1",
		"zzsss":          "▌ web.conn.limit 2; web.conn.open; host0 0; host1 1; host2 2; host3 3; 1/1006",
	} {
		v := new(liveView)
		v.add(thousandRows(1))
		v.add(thousandRows(2))
		for _, k := range parseKeys(typed) {
			v.press(k)
		}
		v.add(thousandRows(3))
		if got := shownRows(v); got != want {
			t.Errorf("after %q:\n got %s\nwant %s", typed, got, want)
		}
	}
}

func TestARowThatStopsChangingIsHidden(t *testing.T) {
	t.Parallel()
	v := &liveView{rowSelector: rowSelector{changingOnly: true}}
	for n := 1; n <= 2+maxPoints; n++ {
		v.add(single(n, pcp.Instant, 0, pcp.ValueOf(min(n, 2))))
		if want := n > 1 && n < 2+maxPoints; (len(v.rows) == 1) != want {
			t.Fatalf("sample %d has %d rows", n, len(v.rows))
		}
	}
}
