package pmda_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

// A table of numbers finds the ids of shuffled rows in batches, and one with a
// string as well finds them singly. Both must give the same replies.
func TestShuffledRowsKeepTheirIDsAndValues(t *testing.T) {
	var names []int
	collect := func(_ context.Context, rows *pmda.Rows[int]) error {
		for i, n := range names {
			switch name := strconv.Itoa(n); n % 97 {
			case 0:
				rows.AddKeyed("", name, i)
			case 1:
				rows.LabelNext(pcp.NewLabel("n", n)).Add(name, i)
			default:
				rows.Add(name, i)
			}
		}
		return nil
	}
	start := func() *rig {
		return serveInMemory(t, registry(t, &pmda.Table[int]{InDom: &pmda.InDom{Name: "t"}, Collect: collect, Columns: []pmda.Column[int]{
			pmda.Col(pmda.Metric{Name: "t.place"}, itself[int]),
			pmda.Col(pmda.Metric{Name: "t.name"}, func(i int) int { return names[i] }),
			pmda.Col(pmda.Metric{Name: "t.text"}, strconv.Itoa),
		}}))
	}
	batched, single := start(), start()
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 60 {
		if round%3 == 0 {
			names = random.Perm(600)[:random.IntN(400)]
		}
		for range random.IntN(len(names)/4 + 1) {
			names[random.IntN(len(names))] = 2 + random.IntN(90) // Some rows come twice.
		}
		part := names[random.IntN(len(names)+1):]
		random.Shuffle(len(part), func(i, j int) { part[i], part[j] = part[j], part[i] })
		want := single.fetch("t.place", "t.name", "t.text")
		batched.expect(want[:strings.LastIndex(want, " | ")], "t.place", "t.name")
	}
	batched.expectLog("row left out")
}

func TestPanicAmongShuffledRowsFailsOneFetch(t *testing.T) {
	order, bad := []int{0, 1, 2, 3, 4}, -1
	r := serveInMemory(t, registry(t, &pmda.Table[int]{
		InDom: &pmda.InDom{Name: "t"},
		Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
			for _, n := range order {
				rows.Add(strconv.Itoa(n), n)
			}
			return nil
		},
		Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "t.n"}, func(n int) int {
			if n == bad {
				panic("bad row")
			}
			return n
		})},
	}))
	r.expect("0=0 1=1 2=2 3=3 4=4", "t.n")
	order, bad = []int{4, 3, 2, 1, 0}, 1
	r.expect("PM_ERR_GENERIC", "t.n")
	bad = -1
	r.expect("4=4 3=3 2=2 1=1 0=0", "t.n")
}

// A repeated fetch of single numbers rewrites the last reply in place.
func TestRepeatedFetchOfSingleValuesShowsEachOutcome(t *testing.T) {
	var (
		n       int
		err     error
		allowed = true
	)
	source := group("t.n", func(context.Context) (int, error) { return n, err })
	source.Columns = append(source.Columns,
		pmda.Col(pmda.Metric{Name: "t.small"}, itself[int]).When(func(n int) bool { return n < 10 }))
	secret := pmda.Func(pmda.Metric{Name: "t.secret", Allow: func(*pmda.Client) bool { return allowed }}, func() int { return n })
	r := serveInMemory(t, registry(t, source, secret))
	for _, step := range []struct {
		n       int
		err     error
		allowed bool
		want    string
	}{
		{1, nil, true, "1 | 1 | 1"},
		{2, nil, true, "2 | 2 | 2"},
		{10, nil, true, "10 |  | 10"},
		{3, nil, true, "3 | 3 | 3"},
		{4, errors.New("down"), true, "PM_ERR_GENERIC | PM_ERR_GENERIC | 4"},
		{5, nil, true, "5 | 5 | 5"},
		{6, nil, false, "6 | 6 | PM_ERR_PERMISSION"},
		{7, nil, true, "7 | 7 | 7"},
	} {
		n, err, allowed = step.n, step.err, step.allowed
		for range 3 {
			r.expect(step.want, "t.n", "t.small", "t.secret")
		}
	}
}
