package histogram

import (
	"strings"

	"github.com/pmdago/pmda/pcp"
)

// A Part is one of the metrics that are derived from every histogram.
type Part struct {
	Suffix  string // of the histogram's name
	Kind    Kind
	Type    pcp.Type
	Sem     pcp.Sem
	meaning string

	quantile float64
}

// A Kind says which method of a [View] has the values of a part.
type Kind uint8

// The kinds. Only Percentile and AllBucket have instances.
const (
	Percentile Kind = iota
	AllPercentile
	AllCount
	AllSum
	AllBucket
)

// Parts has them all.
var Parts = []Part{
	percentile(".p50", Percentile, 0.5, "median"),
	percentile(".p90", Percentile, 0.9, "90th percentile"),
	percentile(".p99", Percentile, 0.99, "99th percentile"),
	percentile(".all.p50", AllPercentile, 0.5, "median of all series"),
	percentile(".all.p90", AllPercentile, 0.9, "90th percentile of all series"),
	percentile(".all.p99", AllPercentile, 0.99, "99th percentile of all series"),
	{Suffix: ".all.count", Kind: AllCount, Type: pcp.TypeUint64, Sem: pcp.Counter, meaning: "observations of all series"},
	{Suffix: ".all.sum", Kind: AllSum, Type: pcp.TypeFloat64, Sem: pcp.Counter, meaning: "sum of the observations of all series"},
	{Suffix: ".all.bucket", Kind: AllBucket, Type: pcp.TypeUint64, Sem: pcp.Counter, meaning: "observations of all series above LOW, up to HIGH"},
}

func percentile(suffix string, kind Kind, quantile float64, name string) Part {
	return Part{suffix, kind, pcp.TypeFloat64, pcp.Instant, name + " since the last fetch", quantile}
}

// PerClient reports whether each client has values of its own, which no other may be given.
func (p Part) PerClient() bool { return p.Kind == Percentile || p.Kind == AllPercentile }

// Units returns the part's units, given those of the observations.
func (p Part) Units(observed pcp.Units) pcp.Units {
	if p.Type == pcp.TypeUint64 {
		return pcp.Count
	}
	return observed
}

// Help returns the part's help text, given the histogram's.
func (p Part) Help(help string) string { return Help(help, p.meaning) }

// Help adds the meaning of one of a histogram's metrics to the first line of its help.
func Help(help, meaning string) string {
	if help == "" {
		return meaning
	}
	oneLine, _, _ := strings.Cut(help, "\n")
	return oneLine + ": " + meaning + help[len(oneLine):]
}
