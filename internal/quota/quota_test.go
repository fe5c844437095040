package quota

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/pmdago/pmda/pcp"
)

func Example() {
	hub := New("the hub", Amount{Series: 100})
	alice, bob := hub.Share("alice", Amount{}), hub.Share("bob", Amount{})
	shop := alice.Child("the service shop", Amount{Series: 40})

	fmt.Println(shop.Take(Amount{Series: 41}))
	fmt.Println(shop.Take(Amount{Series: 40}))
	fmt.Println(bob.Take(Amount{Series: 31}))
	shop.Close()
	fmt.Println(bob.Take(Amount{Series: 31}))
	// Output:
	// the service shop has reached its limit of 40 series
	// <nil>
	// bob has reached its share of 30 series, which is half of what others leave in the hub
	// <nil>
}

func TestARefusalTakesNothing(t *testing.T) {
	q := New("it", Amount{Series: 10, Bytes: 100})
	err := q.Take(Amount{Series: 1, Bytes: 101})
	if refusal, _ := errors.AsType[*Error](err); !errors.Is(err, pcp.ErrTooBig) || refusal.Kind != Bytes || q.Held() != (Amount{}) {
		t.Errorf("got %v, and %v is held", err, q.Held())
	}
	q.Force(Amount{Bytes: 150})
	if err := q.Take(Amount{Series: 1, Bytes: -10}); err != nil || q.Room(Bytes) != -40 {
		t.Errorf("giving back while over a limit: got %v, and room for %d", err, q.Room(Bytes))
	}
}

func TestTakeDoesNotAllocate(t *testing.T) {
	q := New("hub", Amount{Series: 1 << 20}).Share("user", Amount{}).Child("service", Amount{})
	if n := testing.AllocsPerRun(100, func() { _ = q.Take(Amount{Series: 1}) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestTheCountsAddUpWhateverIsDone(t *testing.T) {
	const limit = 1000
	random := rand.New(rand.NewPCG(1, 2))
	hub := New("hub", Amount{Bytes: limit})
	users := []*Quota{hub.Share("a", Amount{}), hub.Share("b", Amount{}), hub.Share("c", Amount{})}
	services, held, owners := make([]*Quota, 9), make([]int, 9), make([]int, 9)
	for step := range 20_000 {
		i, n := random.IntN(len(services)), random.IntN(120)
		if services[i] == nil {
			services[i] = users[owners[i]].Child("service", Amount{Bytes: 300})
		}
		switch s := services[i]; random.IntN(12) {
		case 0:
			s.Close()
			s.Release(Amount{Bytes: held[i]})
			if s.Take(Amount{Bytes: 1}) == nil {
				t.Fatal("a closed quota took more")
			}
			services[i], held[i] = nil, 0
		case 1:
			owners[i] = random.IntN(len(users))
			s.MoveTo(users[owners[i]])
		case 2, 3:
			s.Release(Amount{Bytes: held[i] / 2})
			held[i] -= held[i] / 2
		default:
			fits := n == 0 || n <= s.Room(Bytes)
			if err := s.Take(Amount{Bytes: n}); fits != (err == nil) {
				t.Fatalf("step %d: Room and Take disagree: %v", step, err)
			}
			if fits && n > 0 {
				held[i] += n
				if mine := users[owners[i]].Held()[Bytes]; held[i] > 300 || mine > limit-hub.Held()[Bytes] {
					t.Fatalf("step %d: a user took %d, and left %d", step, mine, limit-hub.Held()[Bytes])
				}
			}
		}
		var byUser [3]int
		for i, n := range held {
			byUser[owners[i]] += n
		}
		got := [3]int{users[0].Held()[Bytes], users[1].Held()[Bytes], users[2].Held()[Bytes]}
		if got != byUser || hub.Held()[Bytes] != got[0]+got[1]+got[2] {
			t.Fatalf("step %d: the users hold %v and the hub %v, want %v", step, got, hub.Held(), byUser)
		}
	}
}
