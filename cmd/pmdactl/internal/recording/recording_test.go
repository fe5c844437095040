package recording

import (
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/protocol/ident"
)

var acme = &Inventory{Discrete: map[string]bool{
	"acme.version": true, "acme.queue.depth": false, "acme.queue.limit": true, "acme.queue_2.depth": false,
	"acme.jobs.done": false, "acme.jobs.kind": true, "acme.odd.a b": false, "acme.odd.kind": true,
}}

func TestSelect(t *testing.T) {
	hub := &Inventory{Discrete: map[string]bool{"acme.control.up": true, "acme.other.x": false}, Offered: []string{"acme.control", "acme.shop"}}
	for _, tt := range []struct {
		inv            *Inventory
		subtrees, want string
	}{
		{acme, "", "[acme.jobs.done acme.odd acme.queue.depth acme.queue_2] once [acme.jobs.kind acme.queue.limit acme.version] of 8"},
		{acme, "acme.queue acme.queue.depth acme.queue", "[acme.queue.depth] once [acme.queue.limit] of 2"},
		{acme, "acme.* acme", "[acme] once [] of 8"},
		{acme, "acme.version", "[] once [acme.version] of 1"},
		{nil, "", "[acme] once [] of 0"},
		{hub, "", "[acme.control acme.shop] once [] of 1"},
		{hub, "acme.other", "cannot record acme.other: choose from acme.control, acme.shop, or what is below"},
		{acme, "kernel", "cannot record kernel: choose from acme, or what is below"},
		{acme, "acme}", `cannot record "acme}": give a name such as acme.queue, or acme.queue.*`},
	} {
		s, err := Select(Choice{Subtrees: strings.Fields(tt.subtrees)}, []string{"acme"}, tt.inv)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(s.Periodic, " once ", s.Once, " of ", len(s.Metrics))
		}
		if got != tt.want {
			t.Errorf("%q:\n got %s\nwant %s", tt.subtrees, got, tt.want)
		}
	}
}

func TestEachMetricIsInExactlyOneGroup(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func() string { return []string{"a", "a0", "a_", "b", "B"}[random.IntN(5)] }
	for range 200 {
		inv := &Inventory{Discrete: map[string]bool{}}
		for range random.IntN(30) {
			inv.Discrete["r."+word()+"."+word()+"."+word()] = random.IntN(4) == 0
		}
		s, err := Select(Choice{}, []string{"r"}, inv)
		if err != nil {
			t.Fatal(err)
		}
		for name, discrete := range inv.Discrete {
			outside := func(node string) bool { return !ident.Within(name, node) }
			periodic, once := slices.DeleteFunc(slices.Clone(s.Periodic), outside), slices.DeleteFunc(slices.Clone(s.Once), outside)
			if len(periodic)+len(once) != 1 || discrete != (len(once) == 1) {
				t.Fatalf("%s (discrete: %v) is in %v, and once in %v", name, discrete, periodic, once)
			}
		}
	}
}

func TestCheckSize(t *testing.T) {
	s, err := Select(Choice{}, []string{"acme"}, acme)
	if err != nil || s.CheckSize(10, 15) != nil {
		t.Fatalf("five periodic metrics fit beside ten: %v", err)
	}
	if err := s.CheckSize(11, 15); err == nil || !strings.Contains(err.Error(), "cannot record 5 metrics beside the host's 11") {
		t.Errorf("got %v", err)
	}
}

func TestVersion1(t *testing.T) {
	fixture, err := os.ReadFile("testdata/acme-v1.pmdactl")
	if err != nil {
		t.Fatal(err)
	}
	want := Choice{90 * time.Second, []string{"acme.queue", "acme.jobs.*"}}
	for _, text := range []string{string(fixture), "\ufeff" + strings.ReplaceAll(string(fixture), "\n", " \r\n\r\n")} {
		if got, err := ParseChoice([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, %v", got, err)
		}
	}
	if s, err := Select(want, []string{"acme"}, acme); err != nil || string(s.Groups("acme")[0].Text) != string(fixture) {
		t.Errorf("the group differs from the fixture: %v", err)
	}
	for line, cause := range map[string]string{
		"# pmdago-recording 2 1s": `version "2"`, "# pmdago-recording 1 soon": "invalid duration",
		"# pmdago-recording 1 1us": "whole milliseconds", "# pmdago-recording 1 25h": "up to 24h", "": "lacks the line",
	} {
		if _, err := ParseChoice([]byte(line)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", line, err, cause)
		}
	}
}

func FuzzParseChoice(f *testing.F) {
	f.Add("# pmdago-recording 1 10s a.b c.*\n")
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := ParseChoice([]byte(text)); err == nil {
			if again, err := ParseChoice([]byte(c.comment())); err != nil || !reflect.DeepEqual(again, c) {
				t.Errorf("%v came back as %v, %v", c, again, err)
			}
		}
	})
}
