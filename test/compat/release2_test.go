package compat

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func newSecondTranscript(t *testing.T) *transcript {
	t.Helper()
	pcplab.SkipSecondRun(t)
	s := newTranscript(t)
	s.release = release2
	return s
}

// showFleet records all that fleet serves below root, but for the values that depend on time.
func (s *transcript) showFleet(root string, processes int) {
	s.t.Helper()
	below := func(flags, names string) []string {
		return strings.Fields(flags + strings.ReplaceAll(" "+names, " ", " "+root+"."))
	}
	s.Await(s.t, fmt.Sprintln(4*processes), "sh", "-c", `pminfo -f "$0" | grep -c value`, root+".poll.up")
	s.run("pminfo", below("-dm", "poll")...)
	s.run("pminfo", below("-f", "poll.up poll.last_error")...)
	s.run("pminfo", below("-dflmt", "size server queue once wait route prom otel")...)
}

func TestSourcesOfTheSecondRelease(t *testing.T) {
	t.Parallel()
	s := newSecondTranscript(t)
	s.start(pcplab.Config{Agents: []string{pcplab.Pipe("fleet", 473, build(t, fleet))}, Roots: []string{pcplab.Dynamic("fleet", 473)}})
	s.showFleet("fleet", 1)
	s.wantRecorded("fleet.txt")
}

// oldFleet builds fleet on the second release's library, which it takes from git's history.
func oldFleet(t *testing.T) string {
	t.Helper()
	pcplab.NeedSecondRelease(t)
	source := t.TempDir()
	unpack := exec.CommandContext(t.Context(), "sh", "-c", `git archive b4bc0c9 | tar -x -C "$0"`, source)
	unpack.Dir = sourceRoot(t)
	stdout(t, unpack)
	pcplab.Check(t, addPrograms(source))
	goCommand(t, source, "build", "-buildvcs=false", "-ldflags=-s", "-o", "fleet", fleet)
	return filepath.Join(source, "fleet")
}

// instanceID matches the id in pminfo's line for an instance. A hub without state gives them in the order of arrival.
var instanceID = regexp.MustCompile(`\d+ or `)

// A service that was built on the release gives the release's results exactly.
func TestPublishing(t *testing.T) {
	t.Parallel()
	for _, library := range []string{"today", "b4bc0c9"} {
		t.Run(library, func(t *testing.T) {
			t.Parallel()
			s, service := newSecondTranscript(t), build(t, fleet)
			if library != "today" {
				skipIfRecording(t)
				service = oldFleet(t)
			}
			socket := hublab.Socket(s.Tree)
			pmcd := s.start(pcplab.Config{
				Agents: []string{pcplab.Pipe("hub", 470, build(t, "./cmd/pmdahub"), "--listen", socket)},
				Roots:  []string{pcplab.Dynamic("hub", 470)},
			})
			for _, replica := range []string{"a", "b"} {
				s.Background(t, service, "publish", socket, replica)
				s.Await(t, `"`+replica+`"] value 7`, "pminfo", "-f", "hub.fleet.size")
			}
			s.showFleet("hub.fleet", 2)
			logger := pmcd.Record(t, "hub.fleet")
			logger.Await(t, "value 7", "hub.fleet.size")
			logger.Finish(t)
			const result = "fleet-published.txt"
			if got := instanceID.ReplaceAllString(s.text.String(), ""); library == "today" {
				wantRecorded(t, release2, result, got)
			} else {
				wantLines(t, result, read(t, release2+"/results/"+result), got)
			}
		})
	}
}

const (
	fleetHost    = release2 + "/host"
	fleetJournal = "var/pmns/.pmdactl-started.json"
	pmcdMark     = "@PMCD@" // stands for pmcd's own line of pmcd.conf
	fleetRules   = "var/config/pmlogrewrite/pmdactl_fleet.conf"
)

var encodedFile = regexp.MustCompile(`("data": ?")([^"]*)`)

// replaceAll replaces in a file's text, and in the files that a journal holds.
func replaceAll(t *testing.T, text string, r *strings.Replacer) string {
	t.Helper()
	return encodedFile.ReplaceAllStringFunc(r.Replace(text), func(member string) string {
		parts := encodedFile.FindStringSubmatch(member)
		file, err := base64.StdEncoding.DecodeString(parts[2])
		pcplab.Check(t, err)
		return parts[1] + base64.StdEncoding.EncodeToString([]byte(r.Replace(string(file))))
	})
}

func (s *transcript) confLine(agent string) string {
	s.t.Helper()
	return strings.TrimSpace(s.Output(s.t, "grep", "^"+agent, s.Get("PCP_PMCDCONF_PATH")))
}

// installFleet installs fleet by its manifest.
func (s *transcript) installFleet(args ...string) {
	s.t.Helper()
	s.Output(s.t, build(s.t, "./cmd/pmdactl"), append([]string{"install", build(s.t, fleet), "--wait=1m",
		"--manifest", filepath.Join(sourceRoot(s.t), fleet, "pmda.yaml")}, args...)...)
}

// recordFleetHost installs fleet, upgrades it to its second day, and keeps the files with that upgrade's journal.
func recordFleetHost(t *testing.T) {
	t.Helper()
	s := newSecondTranscript(t)
	pmcd := s.start(pcplab.Config{})
	before := filesIn(t, s.Dir)
	s.installFleet("--record-interval=90s", "--record-metrics=fleet.size,fleet.server")
	s.showFleet("fleet", 1)
	journal := s.Path("journal")
	s.Background(t, "sh", "-c", `until test -e "$0"; do for f in "$1"/.pmdactl-[sw]*.json; do test -e "$f" && ln "$f" "$0"; done; done`, journal, s.Path("var/pmns"))
	s.installFleet("--allow-changes", "--", "-day=2")
	s.showFleet("fleet", 1)
	s.stop(pmcd)
	pcplab.Check(t, os.Rename(journal, s.Path(fleetJournal)))

	pcplab.Check(t, os.RemoveAll(fleetHost))
	marks := strings.NewReplacer(s.confLine("pmcd"), pmcdMark, s.Dir, treeMark)
	keep := func(name, text string) {
		write(t, filepath.Join(fleetHost, name), replaceAll(t, text, marks))
	}
	for name, text := range filesIn(t, s.Dir) {
		if _, known := before[name]; !known && regexp.MustCompile(`^(var|etc)/`).MatchString(name) && !strings.HasSuffix(name, "/pmdafleet") {
			keep(name, text)
		}
	}
	keep(confFile, s.confLine("fleet"))
}

func TestHostOfTheSecondRelease(t *testing.T) {
	t.Parallel()
	if recording() {
		recordFleetHost(t)
	}
	for result, cutOff := range map[string]bool{"fleet-upgraded.txt": false, "fleet-cut-off.txt": true} {
		t.Run(result, func(t *testing.T) {
			t.Parallel()
			s := newSecondTranscript(t)
			s.Configure(t, pcplab.Config{Self: true})
			marks := strings.NewReplacer(pmcdMark, s.confLine("pmcd"), treeMark, s.Dir)
			for name, text := range filesIn(t, fleetHost) {
				// An upgrade that is cut off has not started the agent that saved this state.
				if name == fleetJournal && !cutOff || strings.HasPrefix(s.Path(name), s.StateDir()) && cutOff {
					continue
				}
				write(t, s.Path(name), replaceAll(t, text, marks))
			}
			s.Output(t, "cp", build(t, fleet), s.Path("var/pmdas/fleet/pmdafleet"))
			s.start(pcplab.Config{Agents: []string{read(t, s.Path(confFile))}, Roots: []string{pcplab.Dynamic("fleet", 473)}})
			s.installFleet()
			s.Await(t, "4\n", "sh", "-c", "pminfo -f fleet.poll.up | grep -c value")
			s.run("pminfo", "-dfm", "fleet.size", "fleet.note", "fleet.remark")
			if !cutOff {
				s.run("pminfo", "-dfm", "fleet.poll.up", "fleet.route.size.bucket", "fleet.prom.trips_total", "fleet.otel.load.bucket", "fleet.otel.load.count")
			}
			s.run("grep", "-h", "^fleet", s.Get("PCP_PMCDCONF_PATH"))
			s.run("grep", "-E", `^(delta|\s+fleet)`, s.Path("var/config/pmlogconf/fleet.pmdactl"))
			s.run("grep", "-s", "^[^#]", s.Path(fleetRules))
			s.wantRecorded(result)
			wantNoDamage(s)
		})
	}
}
