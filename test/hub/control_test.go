package hub

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestAnotherRootAndAFolderThatIsPutRight(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	config := hublab.Config(t, tree, "-r", "apps", "--forget-after", "2s")
	config.Roots = []string{pcplab.Dynamic("apps", 470)}
	socket := hublab.Socket(tree)
	stray := filepath.Join(filepath.Dir(socket), "stray")
	pcplab.Check(t, os.Mkdir(filepath.Dir(socket), 0o755))
	pcplab.Check(t, os.WriteFile(stray, nil, 0o644))
	h := host{tree.Start(t, config), socket}
	h.Await(t, "also holds stray", "pminfo", "-f", "apps.control.socket")
	shop := h.publish(t, pmda.Agent{Name: "shop"}, registry(t, constant("n", 1)))

	pcplab.Check(t, os.Remove(stray))
	h.Await(t, "value 1", "pminfo", "-f", "apps.shop.n")
	c := h.client(t)
	for metric, want := range map[string]string{"up": "1", "replicas": "1", "connections": "1", "metrics": "1", "size": "32"} {
		awaitValues(t, c, "apps.control."+metric, "shop="+want)
	}

	logger := h.Record(t, "apps")
	logger.Await(t, "value 1", "apps.shop.n")
	shop.stop()
	awaitValues(t, c, "apps.control.up", "")
	h.Await(t, "Unknown metric name", "pminfo", "apps.shop")
	logger.AwaitRecords(t, 2, "apps.shop.n")
	logger.Finish(t)
}
