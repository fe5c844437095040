package runtimebridge_test

import (
	"context"
	"fmt"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/exampletest"
	"github.com/pmdago/pmda/pmdatest"
	"github.com/pmdago/pmda/runtimebridge"
)

func ExampleNew() {
	t, done := exampletest.New() // in a test, use its *testing.T
	defer done()

	client := pmdatest.Start(t, pmda.Agent{Name: "shop", Domain: 482}, func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(runtimebridge.New("shop.go"))
	}).Client()
	const allocated = "shop.go.gc.heap.allocs_bytes"
	desc := client.Desc(allocated)
	fmt.Println(desc.Sem, desc.Units, pmdatest.Fetch[uint64](client, allocated) > 0)
	// Output: counter byte true
}
