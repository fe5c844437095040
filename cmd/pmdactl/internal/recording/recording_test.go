package recording

import (
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/pcp"
)

// inventory has the metrics in text, of which those that end in ! are discrete.
func inventory(text string) *Inventory {
	inv := &Inventory{Descs: map[string]pcp.Desc{}}
	for word := range strings.SplitSeq(text, ",") {
		name, discrete := strings.CutSuffix(word, "!")
		if inv.Descs[name] = (pcp.Desc{Sem: pcp.Instant}); discrete {
			inv.Descs[name] = pcp.Desc{Sem: pcp.Discrete}
		}
	}
	return inv
}

var (
	acme  = inventory("acme.version!,acme.queue.depth,acme.queue.limit!,acme.queue_2.depth,acme.jobs.done,acme.jobs.kind!,acme.odd.a b,acme.odd.kind!")
	roots = []string{"acme"}
)

func subtrees(t *testing.T, text string) []Subtree {
	t.Helper()
	subtrees, err := ParseSubtrees(strings.Fields(text)...)
	if err != nil {
		t.Fatal(err)
	}
	return subtrees
}

func TestSelect(t *testing.T) {
	hub, tree := inventory("acme.control.up!,acme.other.x,acme.other.y"), inventory("acme.up!,acme.go.info!,acme.go.heap")
	hub.Standard, hub.Dynamic, tree.Dynamic = []string{"acme.control", "acme.shop"}, roots, []string{"acme.go"}
	for _, tt := range []struct {
		inv            *Inventory
		subtrees, want string
	}{
		{acme, "", "default { acme.jobs.done acme.odd acme.queue.depth acme.queue_2 }\nonce { acme.jobs.kind acme.queue.limit acme.version } of 8"},
		{acme, "acme.queue acme.queue.depth acme.queue", "default { acme.queue.depth }\nonce { acme.queue.limit } of 2"},
		{acme, "acme.* acme", "default { acme } of 8"},
		{acme, "acme.version", "once { acme.version } of 1"},
		{acme, "acme.*=5s acme.queue=1h acme.jobs=off acme.jobs.done", "3600 sec { acme.queue }\n5 sec { acme.odd acme.queue_2 acme.version acme.jobs.done } of 7"},
		{acme, "acme.* acme.queue=1s", "default { acme }\n1 sec { acme.queue } of 8"},
		{acme, "acme=off", " of 0"},
		{nil, "", "default { acme } of 0"},
		{tree, "", "default { acme.go }\nonce { acme.up } of 3"},
		{tree, "acme.go.later", "default { acme.go.later acme.go.heap } of 1"},
		{hub, "acme.other", "default { acme.other acme.control.up } of 3"},
		{hub, "", "default { acme.control acme.shop } of 1"},
		{hub, "acme=2s acme.shop=off acme.other acme.other.y=off", "2 sec { acme.control acme.other.x } of 2"},
		{acme, "kernel", "cannot record kernel: choose from acme, or what is below"},
		{acme, "acme.queu", "there is no metric at or below acme.queu. The nearest names are: acme.queue, acme.queue_2, acme.jobs\nTo record what appears there later, write 'acme.queu.*'"},
	} {
		s := Select(Choice{Subtrees: subtrees(t, tt.subtrees)}, roots, tt.inv)
		got := fmt.Sprint(strings.ReplaceAll(s.Statements(), "log advisory on ", ""), " of ", len(s.Metrics()))
		if err := s.CheckNames(s.Subtrees); err != nil {
			got = err.Error()
		}
		if got != tt.want {
			t.Errorf("%q:\n got %s\nwant %s", tt.subtrees, got, tt.want)
		}
	}
}

// After any series of changes, each metric is in just the group that the last change above it calls for.
func TestEachMetricIsInExactlyOneGroup(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	name := func(depth int) string {
		name := "r"
		for range depth {
			name += "." + []string{"a", "a0", "a_", "B"}[random.IntN(4)]
		}
		return name
	}
	for range 500 {
		var metrics []string
		for range 1 + random.IntN(30) {
			metrics = append(metrics, name(3)+[]string{"", "", "", "!"}[random.IntN(4)])
		}
		inv, choice, want := inventory(strings.Join(metrics, ",")), Choice{}, map[string]string{}
		for metric := range inv.Descs {
			want[metric] = "default"
		}
		for range random.IntN(6) {
			change := Subtree{Name: name(random.IntN(4)), Off: random.IntN(3) == 0}
			now := ""
			if !change.Off {
				change.Interval = time.Duration(1+random.IntN(3)) * time.Second
				now = delta(change.Interval)
			}
			choice = choice.With(change, []string{"r"})
			for metric := range want {
				if ident.Within(metric, change.Name) {
					want[metric] = now
				}
			}
		}
		groups := Select(choice, []string{"r"}, inv).groups()
		for metric, want := range want {
			if want != "" && inv.Descs[metric].Sem == pcp.Discrete {
				want = "once"
			}
			got := ""
			for _, g := range groups {
				for _, node := range g.names {
					if ident.Within(metric, node) {
						got += g.delta
					}
				}
			}
			if got != want {
				t.Fatalf("with %v, %s is recorded at %q, want %q", choice, metric, got, want)
			}
		}
	}
}

func TestAChangeWithoutAnIntervalKeepsIntervals(t *testing.T) {
	c := Choice{Subtrees: subtrees(t, "acme.*=5s acme.queue=1s acme.jobs=off"), Default: true}.With(Subtree{Name: "acme"}, roots)
	if got := c.String(); got != "0s acme.queue=1s acme.*=5s" || c.Default {
		t.Errorf("got %s", got)
	}
}

func TestCheckSize(t *testing.T) {
	s := Select(Choice{}, roots, acme)
	if err := s.CheckSize(10, 15); err != nil {
		t.Fatalf("five periodic metrics fit beside ten: %v", err)
	}
	if err := s.CheckSize(11, 15); err == nil || !strings.Contains(err.Error(), "cannot record 5 metrics beside the host's 11") {
		t.Errorf("got %v", err)
	}
}

func TestSavedChoices(t *testing.T) {
	for file, want := range map[string]Choice{
		"acme-v1.pmdactl": {90 * time.Second, subtrees(t, "acme.queue acme.jobs.*"), false},
		"acme-v2.pmdactl": {0, subtrees(t, "acme.* acme.queue=10s acme.jobs=off"), true},
	} {
		fixture, err := os.ReadFile("testdata/" + file)
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{string(fixture), "\ufeff" + strings.ReplaceAll(string(fixture), "\n", " \r\n\r\n")} {
			if got, err := ParseChoice([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, %v", got, err)
			}
		}
		_, fromChoice, _ := strings.Cut(string(fixture), choiceKind)
		if got := Select(want, roots, acme).Groups("acme")["acme.pmdactl"]; !strings.HasSuffix(string(got), fromChoice) {
			t.Errorf("the group differs from %s:\n%s", file, got)
		}
	}
	for line, cause := range map[string]string{
		"# pmdago-recording 3 1s": `version "3"`, "# pmdago-recording 2 1s acme}": "not the name", "# pmdago-recording 1 soon": "no interval",
		"# pmdago-recording 1 1us": "whole milliseconds", "# pmdago-recording 1 25h": "up to 24h", "": "lacks the line",
	} {
		if _, err := ParseChoice([]byte(line)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", line, err, cause)
		}
	}
}

func FuzzParseChoice(f *testing.F) {
	f.Add("# pmdago-recording 1 10s a.b c.*\n")
	f.Add("# pmdago-recording 2 0s a.b=off c.*=1s\n")
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := ParseChoice([]byte(text)); err == nil {
			if again, err := ParseChoice([]byte(c.comment())); err != nil || !reflect.DeepEqual(again, c) {
				t.Errorf("%v came back as %v, %v", c, again, err)
			}
		}
	})
}
