package compat

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func depotConfig(t *testing.T, args ...string) pcplab.Config {
	t.Helper()
	return pcplab.Config{
		Agents: []string{pcplab.Pipe("depot", 470, build(t, programs+"depot"), args...)},
		Roots:  []string{pcplab.Dynamic("depot", 470)},
	}
}

func TestSources(t *testing.T) {
	t.Parallel()
	s := newTranscript(t)
	pmcd := s.start(depotConfig(t, "-note=fresh"))
	s.Await(t, "fresh", "pminfo", "-f", "depot.note")
	s.run("pminfo", "-dfmt", "depot")
	s.run("pminfo", "-lT", "depot.limit", "depot.bin.size")
	logger := pmcd.Record(t, "depot.limit", "depot.bin", "depot.guest")
	s.run("pmstore", "depot.limit", "8")
	s.run("pmstore", "depot.limit", "65")
	s.run("pmstore", "depot.note", "other")
	logger.Await(t, "value 8", "depot.limit")
	s.Merge(t, logger.Finish(t))
	s.wantRecorded("depot.txt")
}

func TestHandler(t *testing.T) {
	t.Parallel()
	s := newTranscript(t)
	s.start(pcplab.Config{
		Agents: []string{pcplab.Pipe("dial", 400, build(t, programs+"dial"))},
		Roots:  []string{pcplab.Dynamic("dial", 400)},
	})
	s.run("pminfo", "-dflmtT", "dial")
	s.run("pmstore", "-i", "treble", "dial.level", "7")
	s.run("pmstore", "dial.level", "-1")
	s.run("pminfo", "-f", "dial.level", "dial.other")
	s.wantRecorded("dial.txt")
}

// startShop starts the service with the bridges, and returns it with its line of pmcd.conf.
func startShop(s *transcript) (*pcplab.Process, string) {
	s.t.Helper()
	socket := s.Path("run/shop.socket")
	shop := s.Background(s.t, build(s.t, programs+"shop"), socket)
	s.Await(s.t, "ready", "sh", "-c", `test -S "$0" && echo ready`, socket)
	return shop, "shop 472 socket unix " + socket
}

func TestBridges(t *testing.T) {
	t.Parallel()
	s := newTranscript(t)
	_, line := startShop(s)
	s.start(pcplab.Config{Agents: []string{line}, Roots: []string{pcplab.Dynamic("shop", 472)}})
	s.run("pminfo", "-dflmt", "shop.prom", "shop.otel")
	// The runtime's values and help, and its set of metrics, depend on the release of Go.
	s.run("pminfo", "-dm", "shop.go.gc.heap.allocs_bytes", "shop.go.sched.goroutines_goroutines",
		"shop.go.sched.latencies_seconds_bucket", "shop.go.sched.latencies_seconds_count")
	s.wantRecorded("shop.txt")
}

// openmetricsConfig gives pmdaopenmetrics a file as its source. Its instances do not
// expire, however old the saved state is by now.
func openmetricsConfig(s *transcript, document string) pcplab.Config {
	s.t.Helper()
	path := s.WriteFile(s.t, "web.prom", read(s.t, filepath.Join(release1, "programs", document)))
	pcplab.Check(s.t, omlab.WriteSource(s.Tree, "web.url", "file://"+path+"\nFILTER: EXCLUDE METRIC go_\nFILTER: OPTIONAL LABEL pod$\n"))
	return pcplab.Config{
		Agents: []string{pcplab.Pipe("openmetrics", 144, build(s.t, "./cmd/pmdaopenmetrics"), "-t 60 -n --max-age 1h --expire 876000h")},
		Roots:  []string{pcplab.Dynamic("openmetrics", 144)},
	}
}

func TestOpenMetrics(t *testing.T) {
	t.Parallel()
	s := newTranscript(t)
	s.start(openmetricsConfig(s, "day1.prom"))
	s.Await(t, "success", "pminfo", "-f", "openmetrics.control.status")
	s.run("pminfo", "-dflmt", "openmetrics.web")
	var controls []string
	for _, name := range []string{"status", "status_code", "calls", "failures", "fetch_time", "parse_time", "size", "series",
		"bad_lines", "overwritten", "timeout", "max_age", "max_size", "max_series", "debug"} {
		controls = append(controls, "openmetrics.control."+name)
	}
	s.run("pminfo", append([]string{"-dm"}, controls...)...)
	s.wantRecorded("openmetrics.txt")
}

// The frozen tests of depot use pmdatest, the release's schema, and the flags of every agent.
func TestPmdatest(t *testing.T) {
	t.Parallel()
	releaseSchema(t)
	binary := filepath.Join(t.TempDir(), "depot.test")
	goCommand(t, sourceRoot(t), "test", "-c", "-vet=off", "-o", binary, programs+"depot")
	cmd := exec.CommandContext(t.Context(), binary)
	cmd.Dir = release1 + "/programs/depot"
	wantRecorded(t, release1, "pmdatest.txt", stdout(t, cmd))
}
