// Package status_test runs pmdactl status and pmdactl profile on agents that were
// put in pmcd.conf by hand.
package status_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// A host is a pmcd, and pmdactl to ask it with.
type host struct {
	*pcplab.PMCD
	t       *testing.T
	pmdactl string
}

func newTree(t *testing.T) *pcplab.Tree {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the diagnostic socket")
	}
	t.Parallel()
	return pcplab.NewTree(t)
}

func start(t *testing.T, tree *pcplab.Tree, c pcplab.Config) *host {
	t.Helper()
	tree.Setenv("PMCD_SOCKET", tree.Path("run/pmcd.socket"))
	c.Self = true
	return &host{tree.Start(t, c), t, pcplab.Build(t, "./cmd/pmdactl")}
}

func sick(t *testing.T, faults ...string) pcplab.Config {
	t.Helper()
	return pcplab.Config{
		Agents: []string{pcplab.Pipe("sick", 400, pcplab.Build(t, "./test/status/testdata/sick"), faults...)},
		Roots:  []string{pcplab.Dynamic("sick", 400)},
	}
}

// await runs pmdactl until it has the exit status, and its output matches each pattern when spaces are squeezed.
func (h *host) await(status int, args string, patterns ...string) (out string) {
	h.t.Helper()
	pcplab.Eventually(h.t, func() (err error) {
		out, err = h.Run(h.pmdactl, strings.Fields(args)...)
		return matches(out, err, status, patterns...)
	})
	return out
}

func matches(out string, err error, status int, patterns ...string) error {
	if exit, _ := errors.AsType[*exec.ExitError](err); status == 0 && err != nil || status != 0 && (exit == nil || exit.ExitCode() != status) {
		return fmt.Errorf("got %v, want exit status %d:\n%s", err, status, out) //nolint:errorlint // err may be nil
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(strings.Join(strings.Fields(out), " ")) {
			return fmt.Errorf("no %q in:\n%s", pattern, out)
		}
	}
	return nil
}

func TestEachFaultIsNamed(t *testing.T) {
	h := start(t, newTree(t), sick(t, "fine", "fails", "panics", "slow", "hangs", "polled", "tree"))
	h.await(0, "status sick", `db1 sick.poll.up no wrong password`)
	logger := h.Record(t, "sick.fine", "sick.poll.up")
	logger.AwaitRecords(t, 2, "sick.fine")
	out := h.await(0, "status sick",
		`sick 400 running \d+ yes pipe -`, `sick gave 2 values for 6 metrics`,
		`sick.fails failing \S+ \S+ \S+ \S+ \d+ 0 the queue \\x1b\[2Jis locked \(\d+s ago\)`,
		`sick.panics failing .* panic: no such shelf`, `sick.slow slow [\d.]+ m?s [\d.]+ m?s 0 \d+ -`,
		`sick.hangs stuck`, `sick.tree failing .* the index is corrupt`, `db1 sick.poll.up yes wrong password`)
	if strings.Contains(out, "sick.fine ") {
		t.Error("a sound collector is listed")
	}

	var agents []struct {
		Health struct {
			OK         bool
			Collectors []struct {
				Name      string
				LastError string `json:"last_error"`
			}
			Down []struct{ Name, Cause, Recorded string }
		}
	}
	pcplab.Check(t, json.Unmarshal([]byte(h.await(0, "status sick --json")), &agents))
	if got := fmt.Sprint(agents); !strings.HasPrefix(got, "[{{true [{sick.fails the queue \x1b[2Jis locked}") || !strings.HasSuffix(got, "[{db1 wrong password yes}]}}]") {
		t.Errorf("the JSON has %q", got)
	}
	logger.CheckRunning(t)
}

func TestARestartNamesTargetsThatAreDown(t *testing.T) {
	start(t, newTree(t), sick(t, "polled")).await(0, "restart sick", "Restarted sick.* Warning: db1 is down: wrong password")
}

func TestAnAgentThatDoesNotWorkFailsTheCheck(t *testing.T) {
	t.Parallel()
	for faults, want := range map[string]string{
		"fails self": `1 metric sick.fails .*is locked.* sick gives no values`,
		"polled":     `db1 sick.poll.up no wrong password .* sick gives no values`,
		"dies":       `the key file is missing.* sick is down`,
	} {
		t.Run(faults, func(t *testing.T) {
			h := start(t, newTree(t), sick(t, faults))
			h.await(1, "status sick", want)
			h.await(1, "status sick --json", `"ok": false`)
			h.await(0, "status", `sick 400`)
			h.await(1, "status absent", `no agent named "absent"`)
		})
	}
}

func TestAnAgentInC(t *testing.T) {
	tree := newTree(t)
	h := start(t, tree, tree.Stock(t, "simple").Config())
	h.await(0, "status simple pmcd", `simple gave \d+ values for 5 metrics`, `pmcd gave \d+ values`)
	h.await(1, "profile simple stacks", "simple has no profiles")
	if h.Drops("simple") > 0 {
		t.Errorf("pmcd dropped the agent:\n%s", h.Log())
	}
}

func TestTheScrapersSources(t *testing.T) {
	tree := newTree(t)
	pcplab.Check(t, omlab.WriteSource(tree, "shop.sh", "#!/bin/sh\necho orders 42\n"))
	pcplab.Check(t, omlab.WriteSource(tree, "gone.url", "file://"+tree.Path("absent")+"\n"))
	out := start(t, tree, omlab.Go(t, "-t", "60")).await(0, "status openmetrics", `CAUSE gone openmetrics.control.up no .*no such file`)
	if strings.Contains(out, "\nshop ") {
		t.Error("a source that is up is listed")
	}
}

func TestTheHubsRejectedPoints(t *testing.T) {
	tree, address := newTree(t), fmt.Sprint("127.0.0.1:", pcplab.Port(t))
	config := hublab.Config(t, tree, "--otlp", address)
	h := start(t, tree, config)
	h.await(0, "status hub", "No service has published")
	body := `{"resourceMetrics":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]},"scopeMetrics":[{"metrics":[
		{"name":"stock","gauge":{"dataPoints":[{"asInt":"3"}]}},
		{"name":"` + strings.Repeat("x", 2000) + `","gauge":{"dataPoints":[{"asInt":"3"}]}}]}]}]}`
	pcplab.Eventually(t, func() error {
		reply, err := http.Post("http://"+address+"/v1/metrics", "application/json", strings.NewReader(body)) //nolint:noctx // the hub answers at once
		if err != nil {
			return err
		}
		return reply.Body.Close()
	})
	h.await(0, "status hub", `hub.shop up \S+ \S+ 1 \d+ \d+ 1 \S+ ago no SERVICE LAST ERROR hub.shop metric "x`)
}

func TestOtherUsersSeeNoCausesAndNoStacks(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("it takes root to be another user")
	}
	tree := newTree(t)
	h := start(t, tree, sick(t, "-U", "root", "fine", "fails"))
	h.await(0, "status sick", "is locked")
	for args, status := range map[string]int{"status sick": 0, "profile sick stacks": 1} {
		cmd := h.Command(t.Context(), h.pmdactl, strings.Fields(args)...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4321, Gid: 4321}}
		out, err := cmd.CombinedOutput()
		pcplab.Check(t, matches(string(out), err, status, "only root and the agent's own user"))
		if strings.Contains(string(out), "is locked") || strings.Contains(string(out), "goroutine") {
			t.Errorf("another user got:\n%s", out)
		}
	}
}

func TestProfiles(t *testing.T) {
	h := start(t, newTree(t), sick(t, "busy", "hangs"))
	h.Await(t, "value", "pminfo", "-f", "sick.busy")
	before := h.Output(t, "pminfo", "-f", "sick.busy") // Its value is the process's id.
	logger := h.Record(t, "sick.busy", "sick.hangs")
	logger.AwaitRecords(t, 2, "sick.busy")

	h.await(0, "profile sick stacks", `goroutine \d+ \[sleep[^\]]*\]: time.Sleep.* main.waitForever`)
	for _, kind := range []string{"cpu", "heap"} {
		path := h.Path("sick-" + kind + ".pprof")
		h.Output(t, "sh", "-c", `cd "$0" && "$@"`, h.Dir, pcplab.Build(t, "./cmd/pmdactl"), "profile", "sick", kind, "--duration", "1s")
		if top := pprofTop(t, path); !strings.Contains(top, "main.burn") {
			t.Errorf("the %s profile lacks the collector:\n%s", kind, top)
		}
	}
	h.await(2, "profile sick threads", "choose stacks, cpu or heap")
	logger.CheckRunning(t)
	if after := h.Output(t, "pminfo", "-f", "sick.busy"); after != before || h.Drops("sick") > 0 {
		t.Errorf("the agent gave %s, and now gives %s", before, after)
	}
}

// pprofTop has no time limit, as Go builds the tool at its first use.
func pprofTop(t *testing.T, path string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", "tool", "pprof", "-top", "-nodefraction=0", path)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // It then shares the build cache with the agents.
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("go tool pprof: %v\n%s", err, out)
	}
	return string(out)
}
