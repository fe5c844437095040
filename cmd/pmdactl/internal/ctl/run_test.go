package ctl

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const shopPackage = "./cmd/pmdactl/internal/ctl/testdata/trial/shop"

// tryAgent runs a command with limits that a busy machine can keep, and returns
// its output and errors, each with runs of white space squeezed.
func tryAgent(t *testing.T, wantStatus int, command string, args ...string) (out, errs string) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	status := execute(t.Context(), append([]string{command, "--timeout=1m", "--wait=1m"}, args...), &stdout, &stderr)
	if status != wantStatus || strings.Contains(stdout.String()+stderr.String(), "\x1b") {
		t.Fatalf("%s %q: status %d, want %d and no escapes\n%s%s", command, args, status, wantStatus, &stdout, &stderr)
	}
	return squeezed(stdout.String()), squeezed(stderr.String())
}

func squeezed(s string) string { return strings.Join(strings.Fields(s), " ") }

func mustMention(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestRunShows(t *testing.T) {
	t.Parallel()
	shop := pcplab.Build(t, shopPackage)
	for _, tc := range []struct{ args, want string }{
		{"shop.sold -- -delay 200ms", "shop.sold 1 count"},
		{"shop.sold --notready -- -announce -delay 200ms", "shop.sold 1 count"},
		{"shop.cust*", fmt.Sprint("shop.customer ", os.Geteuid())},
		{"--search CRATES --label local=false", `shop.stock figs\x1b[31m 5 count`},
		{"--label local=true --store shop.stock[apples]=9", "shop.stock apples 9 count"},
		{"--label local=false --store shop.stock=0", `shop.stock figs\x1b[31m 0 count`},
	} {
		if got, _ := tryAgent(t, 0, "run", append([]string{shop}, strings.Fields(tc.args)...)...); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.args, got, tc.want)
		}
	}
	out, trace := tryAgent(t, 0, "run", shop, "--count=3", "--interval=10ms", "--long", "--trace", "--domain=77")
	mustMention(t, out, "shop.sold 3 count (", "/s)", "shop.receipt=2", "| things sold | id 77.", `labels {"agent":"shop"}`)
	mustMention(t, trace, "pmcd <- agent CREDS", "pmcd -> agent FETCH")
}

func TestWarningsInTheLogAreShown(t *testing.T) {
	t.Parallel()
	shop := pcplab.Build(t, shopPackage)
	for _, command := range []string{"run", "check"} {
		_, errs := tryAgent(t, 0, command, shop, "--", "-twice")
		mustMention(t, errs, "The agent warned:", `error="instance \"apples\": added twice`)
	}
	if _, errs := tryAgent(t, 0, "run", shop); errs != "" {
		t.Errorf("a sound agent gave %q", errs)
	}
}

func TestTheFirstCommandOfTheREADMEIsQuiet(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("../../../../README.md")
	pcplab.Check(t, err)
	if want := "\n$ pmdactl run ./examples/hello\n"; !strings.Contains(string(readme), want) {
		t.Fatalf("the README lacks %q, which this test runs", want)
	}
	cmd := exec.CommandContext(t.Context(), pcplab.Build(t, "./cmd/pmdactl"), "run", pcplab.Build(t, "./examples/hello"), "--timeout=1m", "--wait=1m")
	var warnings strings.Builder
	cmd.Env, cmd.Stderr = []string{}, &warnings // It must not find the PCP of the tests.
	out, err := cmd.Output()
	if err != nil || warnings.Len() > 0 {
		t.Errorf("ended with %v and warned:\n%s", err, &warnings)
	}
	mustMention(t, squeezed(string(out)), "hello.cpus ")
}

func TestRunJSON(t *testing.T) {
	t.Parallel()
	out, _ := tryAgent(t, 0, "run", pcplab.Build(t, shopPackage), "--json", "--label=local=false")
	mustMention(t, out, `"long_help": "crates in store"`)
	var doc struct {
		Metrics []struct {
			Name, Type, Units, Help string
			Values                  []struct {
				Instance string
				Value    int
				Labels   map[string]bool
			}
		}
	}
	pcplab.Check(t, json.Unmarshal([]byte(out), &doc))
	if got := fmt.Sprint(doc.Metrics); got != "[{shop.stock int64 count crates in store [{figs\x1b[31m 5 map[local:false]}]}]" {
		t.Errorf("got %q", got)
	}
}

func TestRunFails(t *testing.T) {
	t.Parallel()
	shop := pcplab.Build(t, shopPackage)
	for _, tc := range []struct {
		status     int
		args, want string
	}{
		{exitFailure, "-- -fail", `exit status 1 The agent's log: \x1b[2Jthe till is locked`},
		{exitFailure, "-- -typo", "not defined: -typo"},
		{exitFailure, "shop.sol", `no metric matches "shop.sol"`},
		{exitFailure, "--label=absent", "no metric matches all of the filters"},
		{exitFailure, "--store=shop.sold=1", "read-only"},
		{exitFailure, "--store=shop.stock[pears]=1", `"pears": no such instance`},
		{exitFailure, "--wait=1ms -- -delay=1h", "still starting after 1ms: allow it longer with --wait"},
		{exitUsage, "--store=shop.stock", "METRIC=VALUE"},
		{exitUsage, "--interval=0", "at least 10ms"},
		{exitUsage, "--domain=511", "use 1 to 510"},
		{exitUsage, "shop.[", "neither a metric's name nor a pattern"},
	} {
		_, errs := tryAgent(t, tc.status, "run", append([]string{shop}, strings.Fields(tc.args)...)...)
		mustMention(t, errs, tc.want)
	}
}

func TestRunAttaches(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "shop") // short enough for a socket
	pcplab.Check(t, err)
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "s")
	agent := exec.Command(pcplab.Build(t, shopPackage), "-u", socket, "-l", "-")
	agent.Env = append(os.Environ(), "PCP_VAR_DIR="+dir, fmt.Sprint("PCP_USER=", os.Geteuid()))
	pcplab.Check(t, agent.Start())
	defer agent.Wait()         //nolint:errcheck // it is killed
	defer agent.Process.Kill() //nolint:errcheck // it is running
	pcplab.Eventually(t, func() error { _, err := os.Stat(socket); return err })

	tryAgent(t, 0, "run", socket, "shop.sold")
	out, _ := tryAgent(t, 0, "run", "unix:"+socket, "shop.sold")
	mustMention(t, out, "shop.sold 2 count")
	out, _ = tryAgent(t, 0, "check", socket)
	mustMention(t, out, "ok: 0 errors", "restart not tested")
}

func TestRunLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		agent string
		end   func(cmd *exec.Cmd, output *os.File) error
	}{
		"interrupt":   {"./testdata/trial/shop", func(cmd *exec.Cmd, _ *os.File) error { return cmd.Process.Signal(os.Interrupt) }},
		"closed pipe": {pcplab.Build(t, shopPackage), func(_ *exec.Cmd, output *os.File) error { return output.Close() }},
	} {
		tmp := t.TempDir()
		output, w, err := os.Pipe()
		pcplab.Check(t, err)
		defer output.Close()
		cmd := exec.CommandContext(t.Context(), pcplab.Build(t, "./cmd/pmdactl"), "run", tc.agent, "--interval=50ms", "--timeout=1m")
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "TMPDIR="+tmp), w, t.Output()
		pcplab.Check(t, cmd.Start())
		w.Close()
		_, err = bufio.NewReader(output).ReadString('\n')
		pcplab.Check(t, err)
		pcplab.Check(t, tc.end(cmd, output))
		err = cmd.Wait()
		if left, _ := os.ReadDir(tmp); err != nil || len(left) > 0 {
			t.Errorf("%s: ended with %v, and left %v", name, err, left)
		}
	}
}
