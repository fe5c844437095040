package packages

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/rpmpack"

	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// TestSwitchFromPython takes a host that records PCP's Python agent to our package, back, and there again.
func TestSwitchFromPython(t *testing.T) {
	t.Parallel()
	module := pcplab.ModuleRoot(t)
	tree := pcplab.NewTree(t)
	serve := func(orders int) {
		tree.WriteFile(t, "shop.new", fmt.Sprintf("# TYPE orders_total counter\norders_total{item=\"tea\"} %d\n", orders))
		pcplab.Check(t, os.Rename(tree.Path("shop.new"), tree.Path("shop.txt")))
	}
	serve(1)
	pcplab.Check(t, omlab.WriteSource(tree, "shop.url", "file://"+tree.Path("shop.txt")+"\n"))
	python := omlab.Python(t, tree)
	h := newHostIn(t, tree, python)
	h.installPythonAgentsPackage()
	h.run(fmt.Sprintf(`pmdactl package --format deb,rpm --version 1 %s --manifest %s/scripts/manifests/pmdaopenmetrics.yaml --pmdactl "$(command -v pmdactl)"`,
		pcplab.Build(t, "./cmd/pmdaopenmetrics"), module))

	const metric, install = "openmetrics.shop.orders_total", "pmdaopenmetrics*."
	h.Await(t, "value 1", "pminfo", "-f", metric)
	logger, before := h.Record(t, "openmetrics.shop"), h.pmcdFiles()
	logger.Await(t, `tea"] value 1`, metric)
	orders := 1
	step := func(command, wantOutput, wantProgram string) {
		t.Helper()
		h.run(command, wantOutput)
		h.has(h.pmcdFiles(), wantProgram)
		orders++
		serve(orders)
		logger.Await(t, fmt.Sprint(`tea"] value `, orders), metric)
	}
	// The package pcp-zeroconf leaves a marker unless it finds this in pmcd.conf.
	const ours = "openmetrics/pmdaopenmetrics -d 144"
	for _, m := range managers {
		marker := h.WriteFile(t, "var/pmdas/openmetrics/.NeedInstall", "")
		step(m.install+install+m.format+"; test ! -e "+marker, "Upgraded openmetrics", ours)
		step(m.remove+"pmdaopenmetrics", "restored the agent", "pmdaopenmetrics.python")
		if after := h.pmcdFiles(); after != before {
			t.Errorf("pmcd's files were:\n%s\nand are:\n%s", before, after)
		}
	}
	step(rpm.install+install+rpm.format, "Upgraded openmetrics", ours)
	step(rpm.remove+"pcp-pmda-openmetrics", "Installed openmetrics", ours)

	// One pmlogger has recorded it all, as one instance of one metric.
	replay := h.Replay(t, h.Merge(t, append(logger.Archives()[:len(logger.Archives())-1], logger.Finish(t))...), metric)
	for n := 1; n <= orders; n++ {
		h.has(replay, fmt.Sprintf(" %d.0", n))
	}
	if strings.Count(replay, "tea") != strings.Count(replay, " 0 item:tea") {
		t.Errorf("the archive has a second instance:\n%s", replay)
	}
}

// installPythonAgentsPackage installs an rpm that, like Fedora's of its name, runs PCP's Remove script as it goes.
func (h *host) installPythonAgentsPackage() {
	h.t.Helper()
	h.AllowStockScripts(h.t)
	remove, err := h.PCP.Shipped("openmetrics", "Remove")
	pcplab.Check(h.t, err)
	h.WriteFile(h.t, "var/pmdas/openmetrics/domain.h", "#define OPENMETRICS 144\n")
	h.WriteFile(h.t, "var/pmdas/openmetrics/pmns", "openmetrics 144:*:*\n")
	// Otherwise the script would run the Python agent, to write those two files.
	h.run(fmt.Sprintf(`cd %s/openmetrics; sed /python_opt/d %s >Remove; chmod +x Remove`, h.Get("PCP_PMDAS_DIR"), remove))

	r, err := rpmpack.NewRPM(rpmpack.RPMMetaData{Name: "pcp-pmda-openmetrics", Version: "6", Release: "1"})
	pcplab.Check(h.t, err)
	r.AddPreun("cd " + h.Get("PCP_PMDAS_DIR") + "/openmetrics && ./Remove </dev/null")
	var content bytes.Buffer
	pcplab.Check(h.t, r.Write(&content))
	h.run("rpm -U " + h.WriteFile(h.t, "python.rpm", content.String()))
}
