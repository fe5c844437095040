package install_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestInstallUpgradeRemove(t *testing.T) {
	s := newSite(t)
	bystander := pcplab.Start(t, pcplab.Config{Self: true})
	files, conf := s.files(), s.conf()
	line := "acme\t401\tpipe\tbinary\t" + s.Path("var/pmdas/acme/pmdaacme") + " -d 401 first\n"

	s.has(s.ok("install", s.acme, "--domain", "401", "--dry-run", "--", "first"), "+"+line, "+\tacme\t401:*:*", "nothing was changed")
	s.unchanged(files)

	s.has(s.shell(s.Dir, "umask 077; "+s.pmdactl+" install "+s.acme+" --domain 401 -- first"), "Installed acme: domain 401", "3 values of 3 metrics")
	if want := strings.Replace(conf, "[access]", line+"[access]", 1); s.conf() != want {
		t.Errorf("pmcd.conf is\n%s\nwant\n%s", s.conf(), want)
	}
	s.has(s.files(), "/acme drwxr-xr-x", "/pmdaacme -rwxr-xr-x")
	s.has(strings.Join(strings.Fields(s.ok("status")), " "), "acme 401 running 3 no pipe pmdactl", "pmcd 2 running")
	s.has(s.ok("status", "acme", "--json"), `"state": "running"`)
	s.has(s.ok("__complete", "remove", ""), "acme\n")

	old := s.pid()
	s.has(s.ok("install", s.acme), "Keeping the arguments: first", "Upgraded acme: domain 401")
	s.ended(old)
	s.gotArgs("first")
	s.ok("install", s.acme, "--")
	s.gotArgs()

	old, installed := s.pid(), s.files()
	s.has(s.ok("remove", "acme", "--dry-run"), "-acme\t401", "delete "+s.Path("var/pmdas/acme/pmdaacme"))
	s.unchanged(installed)
	s.ok("remove", "acme")
	s.ended(old)
	s.unchanged(files)
	s.Await(t, "Unknown metric name", "pminfo", "acme")
	s.fails(`no agent named "acme"`, "remove", "acme")
	s.fails("The agents in pmcd.conf: pmcd", "status", "acme")
	if strings.Contains(bystander.Log(), "RESTARTED") {
		t.Error("another pmcd was signalled")
	}
}

func TestFailureShowsTheLogAndRollsBack(t *testing.T) {
	for fault, want := range map[string]string{
		"setup": "the widget is missing",
		"fetch": "the widget is broken",
		"crash": "the widget exploded",
		"hang":  "still starting",
	} {
		t.Run(fault, func(t *testing.T) {
			s := newSite(t)
			bad := []string{"install", s.acme, "--", "-fault", fault}
			if fault == "hang" { // described in full, so that the short wait does not apply to a trial run
				bad = slices.Insert(bad, 2, "--wait=500ms", "--name=acme", "--domain=400", "--root=acme")
			}
			s.has(s.fails(want, bad...), "All changes were undone")
			s.Await(t, "Unknown metric name", "pminfo", "acme")

			s.ok("install", s.acme, "--", "good")
			s.fails(want, bad...)
			s.Await(t, "value", "pminfo", "-f", "acme.pid")
			s.gotArgs("good")
		})
	}
}

func TestInterruptRollsBack(t *testing.T) {
	s := newSite(t)
	files := s.files()
	run := s.Background(t, s.pmdactl, "install", s.acme, "--wait=1h", "--", "-fault=hang")
	s.Await(t, "starting", s.pmdactl, "status", "acme")
	pcplab.Check(t, run.Signal(os.Interrupt))
	if run.Wait() == nil {
		t.Error("an interrupted install succeeded")
	}
	s.has(run.Output(), "interrupted", "All changes were undone")
	s.unchanged(files)
}

func TestClashes(t *testing.T) {
	s := newSite(t)
	s.linkFromPCP("root_xfs", "stdpmid.pcp")
	s.fails("the domain 2 belongs to the agent pmcd\nChoose another, such as --domain ", "install", s.acme, "--domain", "2")
	s.fails("belongs to the agent pmcd", "install", s.acme, "--replace", "--", "-root", "pmcd.agent")
	s.fails("which pmdactl did not install", "install", s.acme, "--name", "pmcd")
	s.fails("one of PCP's own agents", "install", s.acme, "--name", "xfs")
	s.fails("was not installed by pmdactl", "remove", "pmcd")
	s.has(s.ok("install", s.acme, "--domain", "253"), "PCP registers the domain 253 for simple")
	s.fails("installed with the domain 253, not 254", "install", s.acme, "--domain", "254")
	s.fails("the metric name acme belongs to the agent acme", "install", s.acme, "--name", "twin")
	s.ok("install", s.acme, "--domain", "254", "--replace")
	s.has(s.Output(t, "pminfo", "-m", "acme.pid"), "PMID: 254.")
}

func TestArgumentsStayText(t *testing.T) {
	for _, starter := range []string{"pmcd", "pmdaroot"} {
		t.Run(starter, func(t *testing.T) {
			t.Parallel()
			tree, c := pcplab.NewTree(t), pcplab.Config{Self: true}
			if starter == "pmdaroot" {
				c.Agents, c.Env = []string{tree.Pmdaroot(t)}, []string{"PMCD_ROOT_AGENT=1"}
			}
			s := startSite(t, tree, c)
			files, args := s.files(), append(slices.Clone(awkwardArgs), strings.Repeat("long", 1000))
			s.ok(append([]string{"install", s.acme, "--"}, args...)...)
			s.gotArgs(args...)
			old := s.pid()
			s.ok("install", s.acme)
			s.ended(old)
			s.gotArgs(args...)
			s.ok("remove", "acme")
			s.unchanged(files)
		})
	}
}

func TestUpgradeEndsAHungAgent(t *testing.T) {
	s := newSite(t)
	s.ok("install", s.acme)
	old := s.pid()
	pcplab.Check(t, syscall.Kill(old, syscall.SIGSTOP))
	s.ok("install", s.acme)
	s.ended(old)
}

func TestNotReadyAgentGetsItsKeyword(t *testing.T) {
	s := newSite(t)
	s.ok("install", s.acme, "--", "-notready")
	s.has(s.conf(), "binary notready")
	s.gotArgs()
}

func TestPmloggerOutlivesAnUpgrade(t *testing.T) {
	s := newSite(t)
	s.ok("install", s.acme)
	logger := s.Record(t, "acme.pid")
	for range 2 {
		logger.Await(t, fmt.Sprintf("value %d\n", s.pid()))
		s.has(s.ok("install", s.acme), "The metrics are unchanged")
	}
	logger.Await(t, fmt.Sprintf("value %d\n", s.pid()))
	s.hasArchives(logger, 1)
}

func TestSocketAgents(t *testing.T) {
	for _, kind := range []string{"unix", "inet"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			tree := pcplab.NewTree(t)
			if kind == "inet" {
				tree.Setenv("OWN_FLAGS", "1") // The agent gives -d and -i meanings of its own.
			}
			s := startSite(t, tree, pcplab.Config{Self: true})
			files, address := s.files(), fmt.Sprintf("inet:%d", pcplab.Port(t))
			if kind == "unix" {
				address = "unix:" + s.Path("run/acme.socket")
			}
			s.has(s.ok("install", s.acme, "--socket", address), address)
			old := s.pid()
			s.has(s.ok("install", s.acme), "Upgraded acme: domain 400, "+address)
			s.ended(old)
			s.gotArgs()
			old = s.pid()
			s.ok("remove", "acme")
			s.ended(old)
			s.unchanged(files)
		})
	}
}

func TestListeningService(t *testing.T) {
	s := newSite(t)
	files, address := s.files(), "unix:"+s.Path("run/acme.socket")
	s.fails("must be listening", "install", address, "--name=acme", "--domain=400", "--root=acme")

	service := s.Background(t, s.acme, "-u", s.Path("run/acme.socket"))
	s.Await(t, "acme.pid", s.pmdactl, "run", address)
	s.fails("the service has the domain 400", "install", address, "--domain", "401")
	for range 2 {
		s.ok("install", address)
		if pid := s.pid(); pid != service.PID() {
			t.Errorf("process %d answers, want %d", pid, service.PID())
		}
	}
	s.has(s.conf(), "acme\t400\tsocket\tunix "+s.Path("run/acme.socket")+"\n")
	pcplab.Check(t, service.Stop())
	s.fails("acme is down", "status", "acme")
	s.ok("remove", "acme")
	s.unchanged(files)
}

func TestCAgent(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	trivial := tree.Stock(t, "trivial")
	s := startSite(t, tree, pcplab.Config{Self: true})
	names, err := s.PCP.Shipped("trivial", "pmns")
	pcplab.Check(t, err)
	files := s.files()
	s.ok("install", trivial.Path, "--pmns", names, "--domain", "410")
	s.has(s.Output(t, "pminfo", "-mf", "trivial"), "trivial.time PMID: 410.0.0", "value")
	s.ok("remove", "trivial")
	s.unchanged(files)
}

func TestOpenMetricsInPlaceOfThePythonAgent(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	python, err := tree.PCP.Python()
	pcplab.Check(t, err)
	script, err := tree.PCP.Shipped("openmetrics", "pmdaopenmetrics.python")
	pcplab.Check(t, err)
	tree.WriteFile(t, "var/pmdas/openmetrics/config.d/shop.url", "file://"+tree.WriteFile(t, "shop.txt", "orders 42\n")+"\n")
	s := startSite(t, tree, pcplab.Config{
		Self:    true,
		Agents:  []string{"openmetrics  144 pipe binary notready " + python + " " + script + " -u " + tree.Get("PCP_USER") + " # by hand"},
		Roots:   []string{pcplab.Dynamic("openmetrics", 144)},
		Options: []string{"-q", "120"}, // Python starts slowly on a busy machine
	})
	s.Await(t, "value 42", "pminfo", "-f", "openmetrics.shop.orders")
	files, ours := s.files(), pcplab.Build(t, "./cmd/pmdaopenmetrics")

	s.fails("Add --replace", "install", ours)
	s.ok("install", ours, "--replace")
	s.ok("install", ours)
	s.has(s.conf(), "openmetrics\t144\tpipe\tbinary\t"+s.Path("var/pmdas/openmetrics/pmdaopenmetrics")+" -d 144\n")
	s.Await(t, "value 42", "pminfo", "-f", "openmetrics.shop.orders")

	// This agent reads -u as a user.
	s.ok("install", ours, "--socket", "unix:"+s.Path("run/openmetrics.socket"))
	s.Await(t, "value 42", "pminfo", "-f", "openmetrics.shop.orders")

	s.has(s.ok("remove", "openmetrics", "--wait=2m"), "restored the agent")
	s.unchanged(files)
	s.Await(t, "value 42", "pminfo", "-f", "openmetrics.shop.orders")
}
