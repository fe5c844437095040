package ctl

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const kioskPackage = "./cmd/pmdactl/internal/ctl/testdata/trial/kiosk"

func TestActingAsTheHub(t *testing.T) {
	t.Parallel()
	kiosk := pcplab.Build(t, kioskPackage)
	for _, tc := range []struct {
		status              int
		command, args, want string
	}{
		{0, "run", "", "kiosk.papers 12 count | Through a host's hub, clients see kiosk.papers as hub.kiosk.papers"},
		{0, "run", "--hub -- -name news-stand -delay 100ms", "as hub.news_stand.kiosk.papers"},
		{0, "check", "--strict", "ok: 0 errors, 0 warnings in 1 metric"},
		{exitFailure, "run", "--hub -- -name control", "the service did not publish: the agent ended with exit status 1"},
		{exitFailure, "run", "--hub --wait=50ms -- -addr " + filepath.Join(t.TempDir(), "other"), "within 50ms: it must call Agent.Publish"},
		{exitFailure, "doc", "", "publishes through the hub, so it is no agent of its own"},
		{exitUsage, "run", "--hub --socket unix:s", "[hub socket]"},
	} {
		out, errs := tryAgent(t, tc.status, tc.command, append([]string{kiosk}, strings.Fields(tc.args)...)...)
		mustMention(t, out+" | "+errs, tc.want)
	}
}

func TestAHubOnTrialHasItsSocketToItself(t *testing.T) {
	t.Parallel()
	if out, errs := tryAgent(t, 0, "run", pcplab.Build(t, "./cmd/pmdahub"), "hub.control.socket"); strings.Contains(out+errs, "error") {
		t.Errorf("got:\n%s%s", out, errs)
	}
}

// The benchmark's agent links both Main and Publish, and chooses at run time.
func TestAProgramThatCouldUseEither(t *testing.T) {
	t.Parallel()
	pmdactl, either := pcplab.Build(t, "./cmd/pmdactl"), pcplab.Build(t, "./bench/agent")
	for _, tc := range []struct{ command, publishAs, want string }{
		{"run", "", "bench.m0 i0 1"},
		{"run", "shop", "clients see shop.m0 as hub.shop.m0, and the others likewise. shop.m0 i0 1"},
		{"check", "shop", "restart not tested"},
	} {
		cmd := exec.CommandContext(t.Context(), pmdactl, tc.command, either, "--timeout=1m", "--wait=1m")
		cmd.Env = []string{"BENCH_METRICS=1", "BENCH_INSTANCES=1", "BENCH_PUBLISH=" + tc.publishAs}
		out, err := cmd.CombinedOutput()
		if got := squeezed(string(out)); !strings.Contains(got, tc.want) || tc.command == "run" && err != nil {
			t.Errorf("%+v: %v\n%s", tc, err, out)
		}
	}
}

func TestWaitingAsTheHub(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "hub") // short enough for a socket
	pcplab.Check(t, err)
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "s")
	service := exec.Command(pcplab.Build(t, kioskPackage))
	service.Env = []string{"PMDA_HUB=" + socket}
	pcplab.Check(t, service.Start())
	defer service.Wait()         //nolint:errcheck // it is killed
	defer service.Process.Kill() //nolint:errcheck // it is running

	for range 2 { // The service outlives each hub.
		out, errs := tryAgent(t, 0, "run", "hub:"+socket)
		mustMention(t, out, "kiosk.papers 12 count")
		mustMention(t, errs, "Waiting for a service with PMDA_HUB="+socket)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
