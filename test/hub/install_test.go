package hub

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestInstallAndStatus(t *testing.T) {
	t.Parallel()
	tree, pmdactl := pcplab.NewUnprivilegedTree(t), pcplab.Build(t, "./cmd/pmdactl")
	socket := hublab.Socket(tree)
	tree.Setenv("PMDA_HUB", "") // The hub and the service must agree on the tree's default by themselves.
	tree.Setenv("PATH", filepath.Dir(pcplab.Build(t, "./cmd/pmdahub"))+":"+os.Getenv("PATH"))
	tree.Setenv("PMCD_SOCKET", tree.Path("run/pmcd.socket"))
	h := host{tree.Start(t, pcplab.Config{Self: true}), socket}

	h.WriteFile(t, "var/config/pmlogconf/host", "#pmlogconf-setup 2.0\nident\tthe host\nforce\tinclude\ndelta\t1 sec\n\tpmcd.numagents\n")
	generate := h.Command(t.Context(), "pmlogconf", "-r", "-c", "-q", "-h", "local:", h.Path("var/config/pmlogger/config.default"))
	pcplab.Check(t, h.AsPCPUser(generate).Run())
	logger := h.StartLogger(t, pcplab.LoggerConfig{File: "config.default", Options: []string{"-P"}})

	h.Output(t, pmdactl, "install", "pmdahub", "--record-interval", "100ms", "--", "--record", "shop")
	wantAll(t, h.Output(t, pmdactl, "status"), "No service has published to "+socket)
	shop := h.Background(t, pcplab.Build(t, "./test/hub/shop"))
	h.Background(t, pcplab.Build(t, "./test/hub/shop"), "-name", "unnamed")
	h.Await(t, "value 7", "pminfo", "-f", "hub.unnamed")
	logger.Await(t, "value 7", "hub.shop.size")
	if logger.AwaitRecords(t, 2, "hub.control.up"); strings.Contains(logger.Dump(), "hub.unnamed") {
		t.Error("a service that root did not name is recorded")
	}
	wantAll(t, strings.Join(strings.Fields(h.Output(t, pmdactl, "status")), " "), fmt.Sprintf("hub.shop up root %d 1 3 0", shop.PID()))

	// An upgrade keeps the services, whose names are not the hub's to declare.
	h.Output(t, pmdactl, "install", "pmdahub", "--", "--record", "shop", "--allow", "root")
	h.Await(t, "value 7", "pminfo", "-f", "hub.shop")
	logger.AwaitRecords(t, 2, "hub.shop.size")
	pcplab.Check(t, shop.Kill())
	h.Await(t, " down ", pmdactl, "status", "hub")
	wantAll(t, h.Output(t, pmdactl, "status", "--json"), `"name": "hub.shop"`, `"metrics": 3`)
}
