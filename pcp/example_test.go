package pcp_test

import (
	"errors"
	"fmt"

	"github.com/pmdago/pmda/pcp"
)

func ExampleUnits_Per() {
	fmt.Println(pcp.MiB.Per(pcp.Seconds))
	// Output: Mbyte / sec
}

func ExampleParseUnits() {
	fmt.Println(pcp.ParseUnits("KiB/s"))
	fmt.Println(pcp.ParseUnits("count x 10^3 / min"))
	// Output:
	// Kbyte / sec <nil>
	// count x 10^3 / min <nil>
}

func ExampleError() {
	err := fmt.Errorf("the broker is restarting: %w", pcp.ErrAgain)
	fmt.Println(errors.Is(err, pcp.ErrAgain))
	fmt.Println(err)
	// Output:
	// true
	// the broker is restarting: unavailable now, try again (PM_ERR_AGAIN)
}

func ExampleLabels() {
	labels := pcp.Labels{
		pcp.NewLabel("team", "search"),
		pcp.NewLabel("shard", 3),
		pcp.JSONLabel("zones", `["a", "b"]`).Optional(),
	}
	fmt.Println(labels)
	// Output: {"team":"search","shard":3,"zones":["a","b"]}
}

func ExampleLabels_Validate() {
	fmt.Println(pcp.Labels{pcp.NewLabel("app.name", "web")}.Validate())
	// Output: label name "app.name" is not a letter followed by letters, digits and underscores
}

func ExampleAs() {
	v := pcp.ValueOf(uint32(8))
	fmt.Println(pcp.As[uint32](v))
	fmt.Println(pcp.As[float64](v))
	// Output:
	// 8 true
	// 0 false
}

func ExampleNewPMID() {
	id := pcp.NewPMID(253, 0, 1)
	fmt.Println(id, id.Domain())
	// Output: 253.0.1 253
}
