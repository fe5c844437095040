package features

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// simpleTwins returns PCP's C simple agent and ours, each installed in a tree of its own.
func simpleTwins(t *testing.T) (trees [2]*pcplab.Tree, agents [2]pcplab.StockAgent) {
	t.Helper()
	for i := range trees {
		trees[i] = pcplab.NewTree(t)
		agents[i] = trees[i].Stock(t, "simple")
	}
	agents[1].Path = pcplab.Build(t, "./examples/simple")
	return trees, agents
}

// agentLabel is the one intended difference. The C agent loses this label by setting another at its level.
var agentLabel = strings.NewReplacer(`"agent":"simple",`, "", "    agent=\"simple\"\n", "")

func normalize(output string) string {
	return varying.ReplaceAllString(agentLabel.Replace(output), "*")
}

// varying matches what depends on the moment or the place, and not on the agent.
var varying = regexp.MustCompile(`\d\d:\d\d:\d\d\.\d+|timestamp: \S+|(dump from|Dump from) 0x\w+|\(0x[0-9a-f]{9,}\)|/tmp/\S+`)

func TestSimpleAgreesWithTheCAgentUnderPmcd(t *testing.T) {
	t.Parallel()
	trees, agents := simpleTwins(t)
	var pmcds [2]*pcplab.PMCD
	for i, tree := range trees {
		pmcds[i] = tree.Start(t, agents[i].Config())
		pmcds[i].Await(t, "32-bit", "pminfo", "-d", "simple.numfetch")
		pmcds[i].Await(t, "value", "pminfo", "-f", "simple.numfetch")
		pmcds[i].Output(t, "pmstore", "simple.numfetch", "0") // the waits above took any number of fetches
	}
	compare := func(commands ...string) {
		t.Helper()
		for _, command := range commands {
			var got [2]string
			for i, pmcd := range pmcds {
				words := strings.Fields(command)
				out, err := pmcd.Run(words[0], words[1:]...)
				got[i] = fmt.Sprintf("%sfailed: %v", normalize(out), err != nil)
			}
			if got[0] != got[1] {
				t.Errorf("%s\nC:\n%s\nGo:\n%s", command, got[0], got[1])
			}
		}
	}
	const values = "pminfo -f simple.numfetch simple.color"
	compare(
		"pminfo -Md simple", "pminfo -l simple", "pminfo -m 253.1.3", "pminfo simple.nosuch", values, values,
		"pmprobe simple", "pmprobe -I simple", "pmprobe -i simple", "pmprobe -v simple.color simple.numfetch",
		"pmval -t 1msec -s 3 simple.color", "pmval -t 1msec -s 2 -i blue,red simple.color", "pmval -s 1 -i pink simple.color", values,
		"pmstore simple.numfetch 1000", "pmstore simple.color 254", values, values,
		"pmstore -i green simple.color 17", values,
		"pmstore simple.color 256", values, "pmstore -i blue -- simple.color -1", values,
		"pmstore simple.numfetch 2147483648", values,
	)
	for _, pmcd := range pmcds {
		for _, metric := range []string{"simple.now", "simple.time.user", "simple.time.sys"} {
			wantAll(t, attempt(pmcd, "pmstore", metric, "1"), "No permission")
		}
		checkSimpleClocks(t, pmcd)
	}

	for step, conf := range []string{"min,day\n", "", "sec,hour\n", "removed", "sec,min,hour"} {
		for _, agent := range agents {
			path := filepath.Join(agent.Dir, "simple.conf")
			must(t, os.WriteFile(path, []byte(conf), 0o644))
			must(t, os.Chtimes(path, time.Time{}, time.Unix(int64(step), 1))) // C rereads it only when this changes
			if conf == "removed" {
				must(t, os.Remove(path))
			}
		}
		compare("pmprobe simple.now", "pmprobe -I simple.now", "pmprobe -i simple.now", "pminfo -l simple.now")
	}
	pcplab.Eventually(t, func() error {
		if out := pmcds[1].Output(t, "pmprobe", "-v", "simple.time"); strings.Count(out, " 1 0\n") == 2 {
			return fmt.Errorf("the agent has used no CPU time:\n%s", out)
		}
		return nil
	})
	wantNoDrop(t, pmcds[1], "simple")
}

// checkSimpleClocks covers the values that two processes cannot be expected to share.
func checkSimpleClocks(t *testing.T, pmcd *pcplab.PMCD) {
	t.Helper()
	before := time.Now().Truncate(time.Second)
	out := pmcd.Output(t, "pmprobe", "-v", "simple.now", "simple.time")
	onTime := false
	for at := before; at.Before(time.Now()); at = at.Add(time.Second) {
		onTime = onTime || strings.Contains(out, fmt.Sprintf("simple.now 3 %d %d %d\n", at.Second(), at.Minute(), at.Hour()))
	}
	total := 0.0
	for _, metric := range []string{"simple.time.user", "simple.time.sys"} {
		seconds, err := strconv.ParseFloat(strings.Fields(lineWith(t, out, metric))[2], 64)
		must(t, err)
		total += seconds
	}
	if !onTime || total < 0 || total > 30 {
		t.Errorf("at %v:\n%s", before, out)
	}
}

func TestSimpleAgreesWithTheCAgentUnderDbpmda(t *testing.T) {
	t.Parallel()
	commands := []string{
		"desc simple.numfetch", "desc simple.color", "desc simple.time.user", "desc simple.time.sys", "desc simple.now", "desc 253.9.9",
		"fetch simple.numfetch simple.color", "fetch simple.numfetch simple.color simple.numfetch", "fetch 253.9.9",
		"instance 253.0", "instance 253.1", "instance 253.0 9", "instance 253.0 pink", "instance 253.7",
		"profile 253.0 none", "fetch simple.color", "profile 253.0 add 2", "fetch simple.color", "profile 253.0 all", "fetch simple.color",
		"store simple.color \"40\"", "store simple.color \"300\"", "fetch simple.color simple.numfetch",
		"label domain", "label indom 253.0", "label indom 253.1", "label cluster 253.0", "label item simple.color",
		"label instances 253.0", "label instances 253.1", "text 253.9.9",
	}
	trees, agents := simpleTwins(t)
	var answers [2][]string
	for i, tree := range trees {
		socket := tree.Path("run/simple.socket")
		tree.Background(t, agents[i].Path, "-d", "253", "-u", socket)
		script := append([]string{"open socket unix " + socket, "getdesc on", `store simple.numfetch "0"`}, commands...)
		namespace := filepath.Join(agents[i].Dir, "root")
		// The C agent serves one connection only, and ours answers "try again" until it is set up.
		pcplab.Eventually(t, func() error {
			_, err := os.Stat(socket)
			if err == nil && i == 1 {
				probe := dbpmda(t, tree, namespace, []string{script[0], "fetch simple.numfetch"})[1]
				if !strings.Contains(probe, " value ") {
					err = fmt.Errorf("not started: %s", probe)
				}
			}
			return err
		})
		answers[i] = dbpmda(t, tree, namespace, script)[3:]
	}
	for i := range commands {
		if c, ours := normalize(answers[0][i]), normalize(answers[1][i]); c != ours {
			t.Errorf("C:\n%s\nGo:\n%s", c, ours)
		}
	}
	wantAll(t, strings.Join(answers[1], ""), "value 201", `name: "hour"`, `units="min"`, `agent="simple"`)
}

func TestSimpleNeedsNoNamespaceFile(t *testing.T) {
	t.Parallel()
	trees, agents := simpleTwins(t)
	want := trees[0].Start(t, agents[0].Config()).Output(t, "pminfo", "-md", "simple")
	pmcd := startProgram(t, trees[1], "simple", 253, agents[1].Path)
	pmcd.Await(t, "value", "pminfo", "-f", "simple.numfetch")
	got := pmcd.Output(t, "pminfo", "-md", "simple")
	wantAll(t, got+"\n", strings.SplitAfter(want, "\n\n")...)
	if len(got) != len(want) {
		t.Errorf("C:\n%s\nGo:\n%s", want, got)
	}
	wantNone(t, pmcd.Output(t, "pminfo", "-t", "simple"), "Error")
}
