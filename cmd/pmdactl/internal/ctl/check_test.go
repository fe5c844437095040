package ctl

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestCheckStatus(t *testing.T) {
	t.Parallel()
	shop := pcplab.Build(t, shopPackage)
	const timing = "--ignore=slow,handshake,handshake-margin,exit"
	out, _ := tryAgent(t, 0, "check", shop, timing)
	mustMention(t, out, "warning [help] shop.customer: it has no help text fix: Set Help", "ok: 0 errors, 1 warning in 5 metrics", "restart tested")
	tryAgent(t, exitFailure, "check", shop, timing, "--strict")
	tryAgent(t, 0, "check", shop, timing, "--strict", "--ignore=help", "--", "-delay=100ms")
	tryAgent(t, exitUsage, "check", shop, "--ignore=hlep")

	out, errs := tryAgent(t, exitFailure, "check", shop, "--", "-fail")
	mustMention(t, out+errs, "error [start]", "exit status 1", "the till is locked")
}

func identify(t *testing.T, agent string, o launch.Options) (id launch.Identity, err error) {
	t.Helper()
	err = launch.With(t.Context(), agent, o, func(a *launch.Agent, c *pmcd.Client) (err error) {
		id, err = a.Identify(t.Context(), c)
		return err
	})
	return id, err
}

func TestCheckHearsAnAgentThatNeedsNotReady(t *testing.T) {
	t.Parallel()
	shop, args := pcplab.Build(t, shopPackage), []string{"-announce", "-delay=50ms"}
	tryAgent(t, 0, "check", shop, "--ignore=handshake", "--notready", "--", "-announce")
	// A busy machine can hold the announcement back for longer than anyone listens.
	pcplab.Eventually(t, func() error {
		var out strings.Builder
		execute(t.Context(), append([]string{"check", shop, "--"}, args...), &out, &out)
		id, err := identify(t, shop, launch.Options{Args: args})
		if !strings.Contains(out.String(), "error [ready]") || !id.NotReady {
			return errors.Join(fmt.Errorf("NotReady is %v, and check says:\n%s", id.NotReady, &out), err)
		}
		return nil
	})
}

func TestAnAgentDescribesItself(t *testing.T) {
	t.Parallel()
	id, err := identify(t, pcplab.Build(t, shopPackage), launch.Options{Domain: 300, Timeout: pcplab.Timeout})
	pcplab.Check(t, err)
	if self := id.Self; self.Name != "shop" || self.Domain != 300 || self.Dynamic != nil || self.NotReady || !self.Owns("--kilos") || self.Owns("-d") {
		t.Errorf("the shop says %+v", self)
	}
	for program, want := range map[string]string{
		"./cmd/pmdahub":         "[hub] [hub] [hub.control] false",
		"./cmd/pmdaopenmetrics": "[openmetrics] [openmetrics] [] true",
	} {
		id, err := identify(t, pcplab.Build(t, program), launch.Options{Timeout: pcplab.Timeout})
		pcplab.Check(t, err)
		if got := fmt.Sprint(id.Self.Roots, id.Self.Dynamic, id.Self.Recordable, id.Self.Owns("-u")); got != want {
			t.Errorf("%s says %s, want %s", program, got, want)
		}
	}
}

func TestPMCDPassesOnTheDescription(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	config := tree.Stock(t, "simple").Config()
	config.Agents = append(config.Agents, pcplab.Pipe("shop", 471, pcplab.Build(t, shopPackage), "-p", "-l", "-"))
	config.Roots = append(config.Roots, pcplab.Dynamic("shop", 471))
	daemon := tree.Start(t, config)
	daemon.Await(t, "apples", "pminfo", "-f", "shop.stock")
	c, err := pmcd.Dial(t.Context(), "unix", daemon.Socket(), pmcd.Options{Timeout: pcplab.Timeout})
	pcplab.Check(t, err)
	defer c.Close()
	if self, err := c.About(t.Context(), 471); err != nil || self == nil || self.Name != "shop" || self.Flags != nil {
		t.Errorf("got %+v, %v; want the shop without its flags", self, err)
	}
	if self, err := c.About(t.Context(), 253); err != nil || self != nil || daemon.Drops("simple") > 0 {
		t.Errorf("an agent in C gave %+v, %v", self, err)
	}
}

func TestRunAndCheckOtherLanguages(t *testing.T) {
	t.Parallel()
	tree, pmdactl := pcplab.NewTree(t), pcplab.Build(t, "./cmd/pmdactl")
	python, err := tree.PCP.Python()
	pcplab.Check(t, err)
	tree.Setenv("PCP_PYTHON_PROG", python)
	shipped := func(agent, file string) string {
		path, err := tree.PCP.Shipped(agent, file)
		pcplab.Check(t, err)
		return path
	}
	here, err := os.Getwd()
	pcplab.Check(t, err)
	for name, tc := range map[string]struct {
		args   []string
		value  string
		errors []string // rule and subject
	}{
		"C simple": {[]string{tree.Stock(t, "simple").Path, "--pmns", shipped("simple", "pmns"), "--domain=253"}, "simple.color red 1 green 101", nil},
		// Its authors put these faults in to test clients.
		"C sample": {
			[]string{tree.Stock(t, "sample").Path}, "sample.long.hundred 100",
			[]string{"descriptor sample.bad.unknown", "value sample.bogus_bin"},
		},
		"Python simple": {[]string{shipped("simple", "pmdasimple.python")}, "simple.color red 1 green 101", nil},
		"Python sloppy": {
			[]string{filepath.Join(here, "testdata/trial/pmdasloppy.python")}, "GET /b 1",
			[]string{"instance indom 473.0", "restart indom 473.0"},
		},
		"Perl": {[]string{filepath.Join(here, "testdata/trial/pmdaclock.pl")}, "clock.day 24 hour", nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "Perl" {
				if out, err := tree.Run("perl", "-MPCP::PMDA", "-e1"); err != nil {
					pcplab.Check(t, fmt.Errorf("PCP's Perl binding %w: %.80s", pcplab.ErrMissing, out))
				}
			}
			mustMention(t, squeezed(tree.Output(t, pmdactl, append([]string{"run", "--timeout=1m"}, tc.args...)...)), tc.value)

			out, status := tree.Command(t.Context(), pmdactl, append([]string{"check", "--timeout=1m", "--ignore=handshake", "--json"}, tc.args...)...).Output()
			var report struct{ Findings []check.Finding }
			pcplab.Check(t, json.Unmarshal(out, &report))
			var got []string
			for _, f := range report.Findings {
				if f.Severity == check.Error {
					got = append(got, f.Name+" "+f.Subject)
				}
			}
			// Versions of sample differ in their further faults.
			missing := slices.ContainsFunc(tc.errors, func(want string) bool { return !slices.Contains(got, want) })
			if missing || (status == nil) != (len(tc.errors) == 0) {
				t.Errorf("ended with %v and the errors %q, want %q", status, got, tc.errors)
			}
		})
	}
}
