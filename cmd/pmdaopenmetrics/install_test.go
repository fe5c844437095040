package main

import (
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestPmdactlReplacesAndRestoresThePythonAgent(t *testing.T) {
	t.Parallel()
	pmdactl, agent := pcplab.Build(t, "./cmd/pmdactl"), pcplab.Build(t, "./cmd/pmdaopenmetrics")
	tree := newTree(t, files{"app.url": newExporter(t, "# TYPE n_count gauge\nn_count 1\n").URL})
	python := omlab.Python(t, tree)
	python.Self = true
	pmcd := tree.Start(t, python)
	await(t, pmcd, "-f openmetrics.app.n_count", "value 1")
	before := read(t, pmcd.Get("PCP_PMCDCONF_PATH"))

	pmcd.Output(t, pmdactl, "install", agent, "--replace")
	if conf := read(t, pmcd.Get("PCP_PMCDCONF_PATH")); !strings.Contains(conf, "/pmdaopenmetrics -d 144\n") {
		t.Errorf("pmcd.conf is\n%s", conf)
	}
	await(t, pmcd, "-df openmetrics.app.n_count", "Semantics: counter", "value 1")
	await(t, pmcd, "-f openmetrics.control.series", `"app"] value 1`)

	pmcd.Output(t, pmdactl, "remove", "openmetrics")
	if after := read(t, pmcd.Get("PCP_PMCDCONF_PATH")); after != before {
		t.Errorf("pmcd.conf is\n%swant\n%s", after, before)
	}
	await(t, pmcd, "-f openmetrics.app.n_count", "value 1")
	await(t, pmcd, "openmetrics.control.series", "Unknown metric name")
}
