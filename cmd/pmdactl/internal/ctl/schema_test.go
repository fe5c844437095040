package ctl

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestCheckGuardsASchema(t *testing.T) {
	t.Parallel()
	shop, dir := pcplab.Build(t, shopPackage), t.TempDir()
	path, rules := filepath.Join(dir, "schema.json"), filepath.Join(dir, "rules.conf")
	const timing = "--ignore=slow,handshake,handshake-margin,exit,help"
	_, errs := tryAgent(t, exitFailure, "check", shop, "--schema", path)
	mustMention(t, errs, "make it with pmdactl check --save-schema")
	_, errs = tryAgent(t, exitUsage, "check", shop, "--rules", rules)
	mustMention(t, errs, "--rules needs --schema")
	tryAgent(t, 0, "check", shop, timing, "--save-schema", path)

	out, errs := tryAgent(t, exitFailure, "check", shop, "--schema", path, "--rules", rules, "--save-schema", path, "--", "-kilos")
	mustMention(t, out+errs, "error [schema] shop.sold: its units changed from count to Kbyte, and the units measure different things", "nothing was saved")

	// The saved version had a narrower shop.sold, and one more metric.
	old, err := check.LoadSchema(path)
	pcplab.Check(t, err)
	old.Metrics[slices.IndexFunc(old.Metrics, func(m check.SchemaMetric) bool { return m.Name == "shop.sold" })].Type = "uint32"
	old.Metrics = append(old.Metrics, check.SchemaMetric{Name: "shop.till", ID: "1.1", Type: "string", InDom: "none", Semantics: "discrete", Units: "none"})
	pcplab.Check(t, old.Save(path))
	out, _ = tryAgent(t, 0, "check", shop, timing, "--schema", path, "--rules", rules, "--save-schema", path)
	mustMention(t, out, "warning [schema-rewrite] shop.sold: its type changed from uint32 to uint64", "warning [schema-removed] shop.till")

	// Nothing has changed since, and the rules stay.
	tryAgent(t, 0, "check", shop, timing, "--strict", "--schema", path, "--rules", rules)
	text, err := os.ReadFile(rules)
	pcplab.Check(t, err)
	mustMention(t, string(text), "metric shop.sold { type if U32 -> U64 }")
}
