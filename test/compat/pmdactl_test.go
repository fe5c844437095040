package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// varying matches the members whose values differ from run to run, or are prose.
var varying = regexp.MustCompile(`("(?:time|pid|\w+_seconds|fix|problem)"): (?:"(?:[^"\\]|\\.)*"|[\d.e-]+)`)

// wantJSON lets pmdactl's output have more keys than the release's result, and no other difference.
func (s *transcript) wantJSON(name string, args ...string) {
	t := s.t
	t.Helper()
	var released, today any
	got := stdout(t, s.Command(t.Context(), build(t, "./cmd/pmdactl"), append(args, "--json")...))
	got = varying.ReplaceAllString(strings.ReplaceAll(got, s.Dir, treeMark), `$1: "varies"`)
	pcplab.Check(t, json.Unmarshal([]byte(recorded(t, release1, name, got)), &released))
	pcplab.Check(t, json.Unmarshal([]byte(got), &today))
	compareJSON(t, name, released, today)
}

func compareJSON(t *testing.T, path string, released, today any) {
	t.Helper()
	object, _ := today.(map[string]any)
	list, _ := today.([]any)
	switch released := released.(type) {
	case map[string]any:
		for key, value := range released {
			compareJSON(t, path+"."+key, value, object[key])
		}
	case []any:
		if len(list) != len(released) {
			t.Fatalf("%s was %v, and is now %v", path, released, today)
		}
		for i, value := range released {
			compareJSON(t, fmt.Sprintf("%s[%d]", path, i), value, list[i])
		}
	default:
		if released != today {
			t.Errorf("%s was %v, and is now %v", path, released, today)
		}
	}
}

// releaseSchema returns the path of depot's schema as the release saved it.
func releaseSchema(t *testing.T) string {
	t.Helper()
	path, err := filepath.Abs(release1 + "/results/schema.json")
	pcplab.Check(t, err)
	if recording() {
		newTranscript(t).Output(t, build(t, "./cmd/pmdactl"), "check", build(t, programs+"depot"), "--timeout=1m",
			"--ignore", "slow,handshake-margin", "--save-schema", path)
	}
	return path
}

func TestJSONOfRunAndCheck(t *testing.T) {
	t.Parallel()
	s := newTranscript(t)
	s.wantJSON("run.json", "run", build(t, programs+"dial"), "dial.*", "--timeout=1m", "-d", "400", "-s", "dial.level[bass]=3")
	s.wantJSON("check.json", "check", build(t, programs+"depot"), "--timeout=1m", "--schema", releaseSchema(t), "--ignore", "slow,handshake-margin")
}

func TestPackageFolder(t *testing.T) {
	t.Parallel()
	s := newTranscript(t)
	cmd := s.Command(t.Context(), build(t, "./cmd/pmdactl"), "package", build(t, programs+"dial"), "--wait=1m")
	cmd.Dir = t.TempDir()
	stdout(t, cmd)
	files := slices.Sorted(maps.Keys(filesIn(t, cmd.Dir)))
	wantAllOf(t, "the release", recorded(t, release1, "package.txt", joinLines(files)), files)
}

// The host fixture has these files of an install. Executables are left out.
const (
	hostFixture = release1 + "/host"
	confFile    = "pmcd.conf" // the lines of the agents other than pmcd's own
	rootsFile   = "roots"     // their entries in the namespace's root block
)

// copyProgram puts a frozen program at a path in the tree.
func copyProgram(s *transcript, name, path string) string {
	s.t.Helper()
	// cp keeps this process from having the file open for writing, which a fork would inherit.
	s.Output(s.t, "sh", "-c", `mkdir -p "${1%/*}" && cp "$0" "$1"`, build(s.t, programs+name), s.Path(path))
	return s.Path(path)
}

// recordInstalls installs an agent with a start script, one that replaces another and has a socket, and a service.
func recordInstalls(t *testing.T) {
	t.Helper()
	s := newTranscript(t)
	pmdactl := build(t, "./cmd/pmdactl")
	startShop(s)
	s.start(pcplab.Config{
		Agents: []string{pcplab.Pipe("dial", 471, copyProgram(s, "dial", "opt/dial"), "-l byhand.log")},
		Roots:  []string{"dial"}, Blocks: "dial {\n level 471:0:1\n}\n",
	})
	s.Output(t, pmdactl, "install", build(t, programs+"depot"), "--domain", "400", "--root", "depot", "--", "-note", `two "words"`)
	s.Output(t, pmdactl, "install", build(t, programs+"dial"), "--replace", "--socket", "unix:"+s.Path("run/dial.socket"))
	s.Output(t, pmdactl, "install", "unix:"+s.Path("run/shop.socket"))

	pcplab.Check(t, os.RemoveAll(hostFixture))
	keep := func(name, text string) {
		write(t, filepath.Join(hostFixture, name), strings.ReplaceAll(text, s.Dir, treeMark))
	}
	keep(confFile, s.Output(t, "grep", "-v", "^pmcd ", s.Get("PCP_PMCDCONF_PATH")))
	keep(rootsFile, s.Output(t, "grep", "-F", ":*:*", s.Namespace()))
	for name, text := range filesIn(t, s.Get("PCP_PMDAS_DIR")) {
		if !strings.HasPrefix(filepath.Base(name), "pmda") {
			keep("pmdas/"+name, text)
		}
	}
}

// restoreInstalls starts a pmcd on what the release's pmdactl left.
func restoreInstalls(s *transcript) *pcplab.PMCD {
	s.t.Helper()
	var c pcplab.Config
	for name, text := range filesIn(s.t, hostFixture) {
		switch text = strings.ReplaceAll(text, treeMark, s.Dir); name {
		case confFile:
			c.Agents = strings.Split(strings.TrimSpace(text), "\n")
		case rootsFile:
			c.Roots = strings.Split(strings.TrimRight(text, "\n"), "\n")
		default:
			written := s.WriteFile(s.t, "restored", text)
			mode := map[bool]string{false: "644", true: "755"}[strings.HasPrefix(text, "#!")]
			s.Output(s.t, "install", "-D", "-m", mode, written, s.Path("var", name))
		}
	}
	startShop(s)
	copyProgram(s, "dial", "opt/dial")
	copyProgram(s, "depot", "var/pmdas/depot/pmdadepot")
	copyProgram(s, "dial", "var/pmdas/dial/pmdadial")
	return s.start(c)
}

func TestInstallsOfTheRelease(t *testing.T) {
	t.Parallel()
	if recording() {
		recordInstalls(t)
	}
	for _, upgrade := range []bool{true, false} {
		if recording() && !upgrade {
			continue
		}
		t.Run(fmt.Sprint("upgrade=", upgrade), func(t *testing.T) {
			t.Parallel()
			s := newTranscript(t)
			pmdactl := build(t, "./cmd/pmdactl")
			pmcd := restoreInstalls(s)
			s.Await(t, "words", "pminfo", "-f", "depot.note")
			s.Await(t, "bass", "pminfo", "-f", "dial.level")
			s.wantJSON("status.json", "status", "depot", "dial") // The number of shop's metrics depends on the release of Go.

			if upgrade {
				conf := read(t, s.Get("PCP_PMCDCONF_PATH"))
				logger := pmcd.Record(t, "depot.note", "dial.level")
				for _, agent := range []string{build(t, programs+"depot"), build(t, programs+"dial"), "unix:" + s.Path("run/shop.socket")} {
					s.Output(t, pmdactl, "install", agent)
				}
				// Both spellings of the flag mean the same to every release of an agent.
				if now := read(t, s.Get("PCP_PMCDCONF_PATH")); strings.ReplaceAll(now, " --unix ", " -u ") != conf {
					t.Errorf("pmcd.conf was\n%s\nand is now\n%s", conf, now)
				}
				logger.AwaitRecords(t, 2, "depot.note")
				logger.Finish(t)
			}
			s.run("pminfo", "-fm", "depot.note", "dial", "shop.otel.rate")

			for _, name := range []string{"depot", "dial", "shop"} {
				s.Output(t, pmdactl, "remove", name)
			}
			s.run("grep", "-v", "^pmcd ", "--no-filename", s.Get("PCP_PMCDCONF_PATH"))
			s.run("pminfo", "-f", "depot", "dial", "shop")
			s.wantRecorded("installs.txt")
			if left, _ := filepath.Glob(s.Path("var/pmdas/*")); !slices.Equal(left, []string{s.Path("var/pmdas/pmcd")}) {
				t.Errorf("the agents' folder still has %q", left)
			}
		})
	}
}
