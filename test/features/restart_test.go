package features

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const rosterPackage = "./test/features/roster"

// setRoster replaces the roster agent's file in one step.
func setRoster(t *testing.T, tree *pcplab.Tree, names ...string) {
	t.Helper()
	must(t, os.Rename(tree.WriteFile(t, "names.new", strings.Join(names, "\n")+"\n"), tree.Path("names")))
}

func startRoster(t *testing.T, tree *pcplab.Tree, names ...string) *pcplab.PMCD {
	t.Helper()
	setRoster(t, tree, names...)
	return startProgram(t, tree, "roster", domain, pcplab.Build(t, rosterPackage), tree.Path("names"))
}

func rosterIDs(t *testing.T, pmcd *pcplab.PMCD) map[string]int {
	t.Helper()
	return instanceIDs(pmcd.Await(t, "] value", "pminfo", "-f", "roster.length"))
}

// rosterPID returns the process id of the agent, which is a child of this test's pmcd.
func rosterPID(t *testing.T, pmcd *pcplab.PMCD) (pid int) {
	t.Helper()
	_, err := fmt.Sscanf(pmcd.Await(t, "roster.pid 1 ", "pmprobe", "-v", "roster.pid"), "roster.pid 1 %d", &pid)
	if err != nil || pid <= 1 {
		t.Fatalf("process id %d: %v", pid, err)
	}
	return pid
}

// revive has pmcd notice that the agent is dead, and start it again.
func revive(t *testing.T, pmcd *pcplab.PMCD, drops int) {
	t.Helper()
	pcplab.Eventually(t, func() error {
		if attempt(pmcd, "pmprobe", "roster.length"); pmcd.Drops("roster") < drops {
			return errors.New("pmcd has not noticed")
		}
		return nil
	})
	// By itself pmcd restarts an agent only once a minute. A needless reload is not
	// harmless: pmcd 6 drops an agent whose reply it is waiting for at that moment.
	if drops > 1 {
		must(t, pmcd.Reload())
	}
}

func TestIDsTravelFromCAndBack(t *testing.T) {
	t.Parallel()
	for kind, flags := range map[string][]string{"sequential": nil, "keyed": {"--keyed"}} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			inC, inGo := pcplab.BuildC(t, "roster", "testdata/roster.c"), pcplab.Build(t, rosterPackage)
			// run serves names with one program until its pmcd stops.
			run := func(tree *pcplab.Tree, program string, names ...string) map[string]int {
				setRoster(t, tree, names...)
				must(t, os.RemoveAll(tree.Path("log/pmcd/pmcd.log")))
				pmcd := tree.Start(t, pcplab.Config{
					Agents: []string{pcplab.Pipe("roster", domain, program, append(flags, tree.Path("names"))...)},
					Roots:  []string{"roster"}, Blocks: "roster {\n length 400:0:0\n}\n",
				})
				ids := rosterIDs(t, pmcd)
				if len(ids) != len(names) {
					t.Fatalf("%s serves %v for %q", program, ids, names)
				}
				awaitSaved(t, tree, names[0])
				must(t, pmcd.Stop())
				return ids
			}
			tree := pcplab.NewTree(t)
			want := run(tree, inC, "eth0", "sda first disk", "größe", "dormant")
			ported := run(tree, inGo, "new", "größe", "sda first disk", "eth0")
			want["new"] = ported["new"]
			ported["dormant"] = want["dormant"]
			back := run(tree, inC, "dormant", "new", "eth0", "größe", "sda first disk")
			if !maps.Equal(ported, want) || !maps.Equal(back, want) {
				t.Errorf("C gave %v,\nGo %v,\nand C again %v", want, ported, back)
			}
			// With no file to go by, both number alike too.
			names := []string{"eth0", "größe", "abcdefghijklmnopqrstuvw"}
			if c, ours := run(pcplab.NewTree(t), inC, names...), run(pcplab.NewTree(t), inGo, names...); !maps.Equal(c, ours) {
				t.Errorf("afresh, C gives %v and Go %v", c, ours)
			}
		})
	}
}

func awaitSaved(t *testing.T, tree *pcplab.Tree, name string) {
	t.Helper()
	pcplab.Eventually(t, func() error {
		text, err := os.ReadFile(filepath.Join(tree.StateDir(), "400.0"))
		if !strings.Contains(string(text), " "+name+"\n") {
			return errors.Join(fmt.Errorf("%q is not saved in %q", name, text), err)
		}
		return nil
	})
}

func TestNoIDIsReusedAfterKill(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	pmcd := startRoster(t, tree, "steady")
	owners := map[int]string{}
	for round := 1; round <= 6; round++ {
		pid := rosterPID(t, pmcd)
		names := []string{"steady"}
		for i := range 50 * round {
			names = append(names, fmt.Sprintf("round%d-%d", round, i))
		}
		setRoster(t, tree, names...)
		ids := rosterIDs(t, pmcd)
		must(t, syscall.Kill(pid, syscall.SIGKILL)) // before any save in the background can have ended
		if len(ids) != len(names) {
			t.Fatalf("%d instances of %d", len(ids), len(names))
		}
		for name, id := range ids {
			if owner, taken := owners[id]; taken && owner != name {
				t.Fatalf("id %d went from %s to %s", id, owner, name)
			}
			owners[id] = name
		}
		revive(t, pmcd, round)
	}
}

func TestDamagedCacheIsReportedAndSetAside(t *testing.T) {
	t.Parallel()
	const damaged = "2 0 2147483647\n0 1700000000 sound\n\x00\x00 not an entry\n"
	tree := pcplab.NewTree(t)
	tree.WriteFile(t, "var/config/pmda/400.0", damaged)
	pmcd := startRoster(t, tree, "fresh")
	rosterIDs(t, pmcd)
	awaitSaved(t, tree, "fresh")

	files, err := filepath.Glob(filepath.Join(tree.StateDir(), "400.0?*"))
	must(t, err)
	for _, file := range files {
		if text, _ := os.ReadFile(file); string(text) == damaged {
			log, err := os.ReadFile(filepath.Join(tree.LogDir(), "roster.log"))
			must(t, err)
			wantAll(t, string(log), filepath.Base(file))
			return
		}
	}
	t.Errorf("none of %q is the damaged file", files)
}

func TestArchivesMergeAcrossARestart(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	pmcd := startRoster(t, tree, "a", "bb", "ccc")
	ids := rosterIDs(t, pmcd)
	logger := pmcd.Record(t, "roster")
	logger.Await(t, `"ccc"] value 3`)
	before := logger.Finish(t)
	wantAll(t, pmcd.Output(t, "pminfo", "-a", before, "-f", "roster.length"), `"a"] value 1`, `"bb"] value 2`, `"ccc"] value 3`)

	pid := rosterPID(t, pmcd)
	tree.WriteFile(t, "names.more", "")
	must(t, syscall.Kill(pid, syscall.SIGTERM))
	setRoster(t, tree, "dddd", "ccc", "bb", "a")
	revive(t, pmcd, 1)
	pmcd.Await(t, "value 77", "pminfo", "-f", "roster.added")
	logger = pmcd.Record(t, "roster")
	logger.Await(t, "(roster.added): value 77")
	after := logger.Finish(t)

	merged := pmcd.Merge(t, before, after)
	dump := pmcd.Output(t, "pmdumplog", "-m", merged, "roster")
	wantAll(t, dump, "(roster.added): value 77", `"dddd"] value 4`)
	for _, match := range instanceLine.FindAllStringSubmatch(dump, -1) {
		id, name, value := match[1], match[2], match[3]
		if old, known := ids[name]; known && id != fmt.Sprint(old) || value != fmt.Sprint(len(name)) {
			t.Fatalf("%s, though the ids were %v", match[0], ids)
		}
	}
}

func TestRunningLoggerPicksUpWhatARestartAdds(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	pmcd := startRoster(t, tree, "a")
	logger := pmcd.Record(t, "roster")
	logger.Await(t, `"a"] value 1`)

	pid := rosterPID(t, pmcd)
	tree.WriteFile(t, "names.more", "")
	must(t, syscall.Kill(pid, syscall.SIGTERM))
	revive(t, pmcd, 1)
	logger.Await(t, "(roster.added): value 77")
}
