package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// files maps names in the config directory to their contents.
type files map[string]string

func newTree(t *testing.T, sources files) *pcplab.Tree {
	t.Helper()
	tree := pcplab.NewTree(t)
	write(t, tree, sources)
	return tree
}

func write(t *testing.T, tree *pcplab.Tree, sources files) {
	t.Helper()
	for name, content := range sources {
		pcplab.Check(t, omlab.WriteSource(tree, name, content))
	}
}

// startGo returns once the agent has started, though its first scrapes may not have ended.
func startGo(t *testing.T, tree *pcplab.Tree, args ...string) *pcplab.PMCD {
	t.Helper()
	config := omlab.Go(t, args...)
	config.Self = true // for pmlogger
	return start(t, tree, config)
}

func startPython(t *testing.T, tree *pcplab.Tree) *pcplab.PMCD {
	t.Helper()
	config := omlab.Python(t, tree)
	config.Self = true // for pmlogger
	return start(t, tree, config)
}

func start(t *testing.T, tree *pcplab.Tree, config pcplab.Config) *pcplab.PMCD {
	t.Helper()
	// An earlier pmcd of the same tree may have left its socket.
	pcplab.Check(t, os.RemoveAll(filepath.Join(tree.Get("PCP_RUN_DIR"), "pmcd.socket")))
	pmcd := tree.Start(t, config)
	t.Cleanup(func() {
		replaced := strings.Count(pmcd.Log(), "(dom 144): unconfigured")
		if n := pmcd.Drops("openmetrics") - replaced; n > 0 {
			t.Errorf("pmcd dropped the agent %d times", n)
		}
	})
	pmcd.Await(t, "value 0", "pminfo", "-f", "openmetrics.control.debug")
	return pmcd
}

// await waits until pminfo prints all of want.
func await(t *testing.T, pmcd *pcplab.PMCD, args string, want ...string) (out string) {
	t.Helper()
	pcplab.Eventually(t, func() error {
		out, _ = pmcd.Run("pminfo", strings.Fields(args)...)
		for _, w := range want {
			if !strings.Contains(out, w) {
				return fmt.Errorf("pminfo %s lacks %q:\n%s", args, w, out)
			}
		}
		return nil
	})
	return out
}

// awaitScraped waits until every source has been scraped.
func awaitScraped(t *testing.T, pmcd *pcplab.PMCD) {
	t.Helper()
	pcplab.Eventually(t, func() error {
		if out := await(t, pmcd, "-f openmetrics.control.status", `"none"`); strings.Contains(out, `"unknown"`) {
			return fmt.Errorf("the statuses are\n%s", out)
		}
		return nil
	})
}

func awaitUnlisted(t *testing.T, pmcd *pcplab.PMCD, name string) {
	t.Helper()
	pcplab.Eventually(t, func() error {
		if out := await(t, pmcd, "openmetrics", "openmetrics.control"); strings.Contains(out, name) {
			return fmt.Errorf("%s is still listed:\n%s", name, out)
		}
		return nil
	})
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	pcplab.Check(t, err)
	return string(data)
}

// An exporter serves a document that the test may change. "down" makes it fail.
type exporter struct {
	URL     string
	doc     atomic.Value
	scrapes atomic.Int64
}

func newExporter(t *testing.T, doc string) *exporter {
	t.Helper()
	e := new(exporter)
	e.doc.Store(doc)
	e.URL = serve(t, func(w http.ResponseWriter, _ *http.Request) {
		e.scrapes.Add(1)
		if doc := e.doc.Load().(string); doc == "down" {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			fmt.Fprint(w, doc)
		}
	})
	return e
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}
