package services

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/pcp"
)

func TestANewShape(t *testing.T) {
	b := newBench(t, Options{})
	f := b.join("shop", number("n", 1))
	n := b.desc("shop.n")

	f.set(column{name: "n", value: pcp.ValueOf(uint32(2))})
	b.want("none", "shop.n") // These values came before the description.
	b.want("2", "shop.n")
	for value, want := range map[uint64]error{7: nil, 1 << 40: pcp.ErrTrunc} {
		if err := b.Store(b.call(), []pcp.Sample{{PMID: n.PMID, Instance: pcp.NoInstance, Value: pcp.ValueOf(value)}}); !errors.Is(err, want) {
			t.Errorf("storing %d gave %v", value, err)
		}
	}
	if f.stored[0].Value.Type() != pcp.TypeUint32 {
		t.Errorf("the process was given %v", f.stored)
	}

	f.set(column{name: "n", value: pcp.ValueOf(uint64(3)), units: pcp.Bytes})
	b.want("none", "shop.n")
	second := b.listing()
	wantText(t, second, "shop.n_shape_")
	wantText(t, f.log(), "so it is served as hub."+second)
	b.want("none, 3", "shop.n", second)

	f.set(number("n", 4, "tea", ""))
	second = strings.Fields(b.listing())[1]
	b.want("4, 0:tea=4 1:(empty)=4", "shop.n", second)
	if b.desc("shop.n") != n {
		t.Errorf("%+v became %+v", n, b.desc("shop.n"))
	}

	if err := b.Forget("shop"); err != nil || f.closed == nil || b.listing() != "" {
		t.Fatalf("forgetting gave %v, and left %q", err, b.listing())
	}
	b.want("none", "shop.n")
	b.join("shop", number("n", 5, "tea"))
	if b.want("0:tea=5", "shop.n"); b.desc("shop.n").PMID == n.PMID {
		t.Error("a descriptor changed under its id")
	}
}

func TestNamesThatClash(t *testing.T) {
	b := newBench(t, Options{})
	f := b.join("shop", number("a", 1), column{name: "b", aliases: []string{"c"}, value: pcp.ValueOf(2)})
	f.set(number("a.x", 3), column{name: "d", aliases: []string{"b"}, value: pcp.ValueOf(4)})
	if got := b.listing(); got != "shop.b shop.c shop.a_tree.x shop.d" {
		t.Errorf("the names are %q", got)
	}
	b.want("3, 4, 4", "shop.a_tree.x", "shop.b", "shop.d")
	wantText(t, f.log(), "hub.shop.a.x clashes")
}

// Whatever versions follow each other, all that was ever served fits in one archive.
func TestNoVersionSpoilsAnArchive(t *testing.T) {
	type record struct {
		desc  pcp.Desc
		names string
	}
	names := []string{"a", "b", "a.b", "a.b.c", "a_tree", "a_tree.b", "c"}
	values := []pcp.Value{pcp.ValueOf(uint32(1)), pcp.ValueOf(uint64(1)), pcp.ValueOf(1.0), pcp.ValueOf("1")}
	for seed := range uint64(20) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		b, archive := newBench(t, Options{StateDir: dir}), map[string]record{}
		for range 30 {
			if random.IntN(8) == 0 {
				b.Close()
				b = newBench(t, Options{StateDir: dir})
			}
			var columns []column
			for range 1 + random.IntN(4) {
				c := column{name: names[random.IntN(len(names))], value: values[random.IntN(len(values))]}
				c.aliases = [][]string{nil, {names[random.IntN(len(names))]}}[random.IntN(2)]
				c.rows = [][]string{nil, {"x"}, {"y", ""}}[random.IntN(3)]
				columns = append(columns, c)
			}
			f := b.join([]string{"shop", "shop/r"}[random.IntN(2)], columns...)
			for name := range strings.FieldsSeq(b.listing()) {
				all, _ := b.Names(b.desc(name).PMID)
				now := record{b.desc(name), strings.Join(all, " ")}
				if was, ok := archive[name]; ok && was != now {
					t.Fatalf("seed %d: %s was %+v and is %+v", seed, name, was, now)
				}
				archive[name] = now
				if got := b.fetch(nil, name); !strings.Contains(got, "1") && now.desc.InDom != pcp.NullInDom {
					t.Fatalf("seed %d: %s of %v is %s", seed, name, columns, got)
				}
			}
			f.Leave()
		}
		for name := range archive {
			if slices.ContainsFunc(slices.Collect(ident.Parents(name)), func(parent string) bool { return archive[parent] != record{} }) {
				t.Fatalf("seed %d: %s lies below a metric", seed, name)
			}
		}
	}
}
