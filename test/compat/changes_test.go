package compat

import (
	"regexp"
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
}

const savedAverage = `openmetrics.web.up_avg_e1cb56a2 PMID: 144.2.7
    Data Type: double  InDom: 144.6151 0x24001807
    Semantics: instant  Units: none
    inst [1 or "1 city:Bern"] value 2
    inst [0 or "0 city:Zürich note:two words"] value -0.5

`
