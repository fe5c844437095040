package pcp_test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/pcp"
)

func ExampleInstanceName() {
	fmt.Println(pcp.InstanceName("cache:6379", "db0"))
	fmt.Println(pcp.InstanceName("a::b", "c d"))
	// Output:
	// cache:6379::db0
	// a%3A%3Ab::c%20d
}

// A name from which the parts can be had back belongs to no other parts.
func TestInstanceNameKeepsItsParts(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	pieces := []string{":", ":", "a", "%", "3A", " ", "\x00", "\n", "é", "\xff"}
	for range 5000 {
		parts := make([]string, 1+rng.IntN(3))
		for i := range parts {
			for range rng.IntN(4) {
				parts[i] += pieces[rng.IntN(len(pieces))]
			}
		}
		name := pcp.InstanceName(parts...)
		back := strings.Split(name, "::")
		for i := range back {
			back[i], _ = url.PathUnescape(back[i])
		}
		if !slices.Equal(back, parts) || strings.ContainsAny(name, " \x00\n") {
			t.Fatalf("%q gives %q, which reads as %q", parts, name, back)
		}
	}
}
