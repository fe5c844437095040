package hub

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// The hub of b4bc0c9 wrote this state, and pminfo printed what it then served.
const earlierRelease = "testdata/b4bc0c9"

func TestAnEarlierReleasesStateOpensWhole(t *testing.T) {
	t.Parallel()
	pcplab.SkipSecondRun(t)
	tree := pcplab.NewTree(t)
	pcplab.Check(t, os.CopyFS(filepath.Join(tree.StateDir(), "470.hub"), os.DirFS(earlierRelease+"/470.hub")))
	want := readFile(t, earlierRelease+"/pminfo.txt")
	h := startHostIn(t, tree, "--bind", fmt.Sprint("web=", os.Getuid()))
	for range 2 { // The second time it is read from the catalogues.
		if got := h.Output(t, "pminfo", "-md", "hub.shop", "hub.web", "hub.shop.size"); got != want {
			t.Errorf("the metrics are:\n%s", got)
		}
		pcplab.Check(t, h.Restart())
	}
	h.Background(t, pcplab.Build(t, "./test/hub/shop"), "-name", "web", "-replica", "a")
	ids := map[string]string{}
	checkOrders(t, readFile(t, earlierRelease+"/orders.txt"), ids)
	if n := checkOrders(t, h.Await(t, "value 11", "pminfo", "-f", "hub.web.orders"), ids); n != 4 || len(ids) != 4 {
		t.Errorf("there are %d values, of the instances %v", n, ids)
	}

	// A hub that has no state gives the same ids.
	fresh := startHost(t)
	fresh.Background(t, pcplab.Build(t, "./test/hub/shop"), "-name", "web", "-replica", "a")
	fresh.Await(t, "value 11", "pminfo", "-f", "hub.web.orders")
	wantAll(t, want, fresh.Output(t, "pminfo", "-md", "hub.web"))
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	pcplab.Check(t, err)
	return string(text)
}

func TestTheHubFallsBackToAPrivateFolder(t *testing.T) {
	t.Parallel()
	pcplab.SkipSecondRun(t)
	tree := pcplab.NewTree(t)
	pcplab.Check(t, os.RemoveAll(tree.StateDir()))
	tree.Setenv("TMPDIR", tree.Path("tmp"))
	h := startHostIn(t, tree)
	shop := h.publish(t, pmda.Agent{Name: "shop"}, registry(t, constant("up", 1)))
	h.Await(t, "value 1", "pminfo", "-f", "hub.shop.up")
	shop.stop()
	pcplab.Check(t, h.Restart())
	wantAll(t, h.Output(t, "pminfo", "-d", "hub.shop.up"), "64-bit int")
	wantAll(t, h.hubLog(), "using="+tree.Path("tmp"))
}

// The hub logs each damaged catalogue, so it cannot finish loading until the test reads its log.
func TestTheHubShakesHandsBeforeItLoadsItsState(t *testing.T) {
	t.Parallel()
	pcplab.SkipSecondRun(t)
	tree := pcplab.NewTree(t)
	for service := range 500 {
		folder := filepath.Join(tree.StateDir(), "470.hub", fmt.Sprintf("s%0100d", service))
		pcplab.Check(t, os.MkdirAll(folder, 0o755))
		pcplab.Check(t, os.WriteFile(filepath.Join(folder, "470.catalog"), []byte("damaged\n"), 0o644))
	}
	ctx, cancel := context.WithTimeout(t.Context(), pcplab.Timeout)
	socket := hublab.Socket(tree)
	hub := tree.Command(ctx, pcplab.Build(t, "./cmd/pmdahub"), "-d", "470", "-l", "-", "--listen", socket)
	_, inErr := hub.StdinPipe()
	out, outErr := hub.StdoutPipe()
	log, logErr := hub.StderrPipe()
	pcplab.Check(t, errors.Join(inErr, outErr, logErr, hub.Start()))
	defer func() {
		cancel()
		_ = hub.Wait() // It has been killed.
	}()

	_, err := pdu.ReadCreds(out)
	pcplab.Check(t, err)
	if _, err := os.Stat(socket); err == nil {
		t.Error("the state had loaded already")
	}
	for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "listening for services"); {
		if !lines.Scan() {
			t.Fatal("the hub has ended before it listened")
		}
	}
}

// The state is as much as one user can leave.
func TestPmloggerOutlivesARestartWithMuchState(t *testing.T) {
	t.Parallel()
	pcplab.SkipSecondRun(t)
	h := startHost(t)
	h.publish(t, pmda.Agent{Name: "shop"}, registry(t, constant("up", 1)))
	h.Await(t, "value 1", "pminfo", "-f", "hub.shop.up")
	for service := range 20 {
		folder := filepath.Join(h.StateDir(), "470.hub", fmt.Sprint("s", service))
		pcplab.Check(t, os.Mkdir(folder, 0o755))
		file, err := os.Create(filepath.Join(folder, "470.catalog"))
		pcplab.Check(t, err)
		w := bufio.NewWriter(file)
		fmt.Fprint(w, "pmdago-catalog 3\nnote \"owner\" \"7\"\n")
		for i := service * 10_000; i < (service+1)*10_000; i++ {
			fmt.Fprintf(w, "metric %d %d \"m%d\" 3 4294967295 3 0 \"%0200d\"\n", 1+i/1024, i%1024, i, i)
		}
		fmt.Fprint(w, "end\n")
		pcplab.Check(t, w.Flush())
		pcplab.Check(t, file.Close())
	}
	logger := h.Record(t, "hub.shop")
	logger.AwaitRecords(t, 2, "hub.shop.up")
	hub, err := hublab.PID(h.Tree)
	pcplab.Check(t, err)
	pcplab.Check(t, logger.Signal(syscall.SIGSTOP)) // It may exit if it meets a dead agent, whichever that is.
	pcplab.Check(t, syscall.Kill(hub, syscall.SIGKILL))
	h.Await(t, "value 1", "pminfo", "-f", "hub.shop.up")
	wantAll(t, h.Output(t, "pminfo", "-d", "hub.s19.m199999"), "64-bit unsigned")
	pcplab.Check(t, logger.Signal(syscall.SIGCONT))
	logger.AwaitRecords(t, 3, "hub.shop.up")
	logger.Finish(t)
}
