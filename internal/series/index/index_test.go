package index

import (
	"errors"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/pmdago/pmda/internal/collect/packed"
)

func admit() error { return nil }

// Each series has two spellings, and the table must count as a map by name does.
func TestAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table Table[int]
	want := map[string]int{}
	for range 50_000 {
		if random.IntN(300) == 0 {
			modulus := 2 + random.IntN(200)
			table.DeleteFunc(func(_ packed.Text, n *int) bool { return *n%modulus == 0 })
			maps.DeleteFunc(want, func(_ string, n int) bool { return n%modulus == 0 })
		}
		name := strconv.Itoa(random.IntN(500))
		key := []byte(name + []string{"a", "b"}[random.IntN(2)])
		n := table.Find(key)
		if n == nil {
			n, _ = table.Insert(key, packed.Pack(name, nil), admit)
		}
		*n++
		want[name]++
	}
	got := map[string]int{}
	for text, n := range table.All() {
		got[text.Name()] = *n
	}
	if table.Len() != len(want) || !maps.Equal(got, want) {
		t.Errorf("%d series: %v, want %v", table.Len(), got, want)
	}
}

func TestRefusedSeriesIsNotKept(t *testing.T) {
	var table Table[int]
	full := errors.New("full")
	if _, err := table.Insert([]byte("a"), packed.Pack("a", nil), func() error { return full }); !errors.Is(err, full) || table.Find([]byte("a")) != nil {
		t.Errorf("error %v, with %d series", err, table.Len())
	}
}
