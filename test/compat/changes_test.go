package compat

import (
	"regexp"
	"slices"
	"strings"
)

// added matches what pminfo prints, in either form, of the metrics that later releases derive from a histogram.
var added = regexp.MustCompile(`(?m)^\n` + derived + `(    .*\n|No value.*\n)+|^` + derived)

const derived = `[\w.]+\.(p50|p90|p99|all\.\w+)( .*)?\n`

// intended turns a result of the release into today's. It lists each difference that was
// made on purpose, so that the recording itself is never edited.
var intended = map[string]*strings.Replacer{
	// A metric without a HELP line has an empty text, as in the Python agent, and not an error.
	"openmetrics.txt": strings.NewReplacer("One-line Help: Error: One-line or help text is not available", "[]"),
	// An empty label is in no new instance's name, and metrics are listed in their document's order.
	"openmetrics-saved.txt": strings.NewReplacer(
		"openmetrics.web.up PMID", savedAverage+"openmetrics.web.up PMID", strings.Replace(savedAverage, "Bern", "Bern note:", 1), ""),
	// Help words this default differently, as --format has another. TestPackageFolder holds the default itself.
	"flags.txt": strings.NewReplacer(` (default "pmdas")`, ""),

	"fleet.txt":           strings.NewReplacer(slices.Concat(shortTargetName, plainRowName, doubleHistogram)...),
	"fleet-published.txt": strings.NewReplacer(slices.Concat(shortTargetName, plainRowName)...),
	// With saved state, the two new names get new ids.
	"fleet-upgraded.txt": strings.NewReplacer(
		`2 or "db://url.example:3/orders"`, `4 or "db://url.example:3"`,
		`2 or "GET%20/b%2520c`, `4 or "GET%20/b%20c`, `3 or "GET%20/b%2520c`, `5 or "GET%20/b%20c`),
}

// CHANGELOG.md lists these breaks of the second release's programs.
var (
	// A poller's target with no name is called by its URL's scheme and host.
	shortTargetName = []string{`url.example:3/orders"]`, `url.example:3"]`}
	// The name of a histogram's bucket does not escape the % in its row's name.
	plainRowName = []string{"%2520", "%20"}
	// An integer histogram of otelbridge has doubles. Without saved state, it has their instance domains too.
	doubleHistogram = []string{
		"64-bit int  InDom: 473.2820433 0x766b0951", "double  InDom: 473.4112632 0x767ec0f8",
		"473.2820433 0x766b0951", "473.4112632 0x767ec0f8",
		"473.2648902 0x76686b46", "473.2812123 0x766ae8db",
	}
)

const savedAverage = `openmetrics.web.up_avg_e1cb56a2 PMID: 144.2.7
    Data Type: double  InDom: 144.6151 0x24001807
    Semantics: instant  Units: none
    inst [1 or "1 city:Bern"] value 2
    inst [0 or "0 city:Zürich note:two words"] value -0.5

`
