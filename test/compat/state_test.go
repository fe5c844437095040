package compat

import (
	"os"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// useSavedState gives the tree the files that the release saved. When recording, save makes them first.
func useSavedState(s *transcript, name string, save func()) {
	s.t.Helper()
	fixture := release1 + "/state/" + name
	if recording() {
		save()
		pcplab.Check(s.t, replaceFolder(fixture, s.StateDir()))
		return
	}
	pcplab.Check(s.t, os.CopyFS(s.StateDir(), os.DirFS(fixture)))
}

// wantNoDamage fails if an agent has set a file aside.
func wantNoDamage(s *transcript) {
	s.t.Helper()
	entries, err := os.ReadDir(s.StateDir())
	pcplab.Check(s.t, err)
	for _, entry := range entries {
		if strings.Contains(entry.Name(), ".damaged") {
			s.t.Errorf("the state directory has %s", entry.Name())
		}
	}
}

// checkSavedIDs asks in two runs, so that the ids must also outlive a save by today's code.
func checkSavedIDs(s *transcript, c pcplab.Config, result string, ask func()) {
	s.t.Helper()
	for range 2 {
		pmcd := s.start(c)
		s.text.Reset()
		ask()
		s.wantRecorded(result)
		s.stop(pmcd)
		wantNoDamage(s)
	}
}

func TestSavedIDsOfAnAgent(t *testing.T) {
	t.Parallel()
	s := newTranscript(t)
	useSavedState(s, "depot", func() {
		pmcd := s.start(depotConfig(t, "-day=1"))
		s.Await(t, "größe", "pminfo", "-f", "depot")
		s.stop(pmcd)

		pmcd = s.start(depotConfig(t, "-day=2"))
		s.Await(t, "second", "pminfo", "-f", "depot")
		s.Await(t, "second", "grep", "-rh", "--exclude=*.journal", "second", s.StateDir())
		s.Await(t, "retired", "cat", s.StateDir()+"/470.catalog")
		s.Output(t, "sh", "-c", "pmstore depot.add late && pminfo -f depot.bin.size && ! pmstore depot.kill 1")
		if holders := s.Output(t, "grep", "-rlw", "late", s.StateDir()); !strings.HasSuffix(holders, ".journal\n") || strings.Count(holders, "\n") > 1 {
			t.Fatalf("the kill came after the save; record again:\n%s", holders)
		}
		s.stop(pmcd)
	})
	checkSavedIDs(s, depotConfig(t, "-day=3", "-note=ready"), "depot-saved.txt", func() {
		s.Await(t, "ready", "pminfo", "-f", "depot.note")
		s.run("pminfo", "-fm", "depot.gate10159", "depot.gate11152", "depot.gate11153", "depot.bin.size", "depot.van.size", "depot.sold")
	})
}

func TestSavedIDsOfOpenMetrics(t *testing.T) {
	t.Parallel()
	s := newTranscript(t)
	useSavedState(s, "openmetrics", func() {
		// A source that is gone afterwards takes the first cluster.
		c := openmetricsConfig(s, "day1.prom")
		pcplab.Check(t, omlab.WriteSource(s.Tree, "gone.sh", "#!/bin/sh\necho up 1\n"))
		pmcd := s.start(c)
		s.Await(t, "GET", "pminfo", "-f", "openmetrics.gone", "openmetrics.web", "openmetrics.control")
		s.stop(pmcd)
		pcplab.Check(t, os.Remove(omlab.ConfigDir(s.Tree)+"/gone.sh"))
	})
	checkSavedIDs(s, openmetricsConfig(s, "day2.prom"), "openmetrics-saved.txt", func() {
		s.Await(t, "success", "pminfo", "-f", "openmetrics.control.status")
		s.run("pminfo", "-dfm", "openmetrics.web")
		s.run("pminfo", "-f", "openmetrics.control.status")
	})
}

// A bridge's ids are hashes, but it must also take the saved descriptors for its own.
func TestSavedIDsOfBridges(t *testing.T) {
	t.Parallel()
	s := newTranscript(t)
	ask := func() {
		shop, line := startShop(s)
		pmcd := s.start(pcplab.Config{Agents: []string{line}, Roots: []string{pcplab.Dynamic("shop", 472)}})
		s.text.Reset()
		s.run("pminfo", "-m", "shop.prom", "shop.otel")
		s.run("pminfo", "-f", "shop.prom.requests_total", "shop.otel.wait.bucket")
		pcplab.Check(t, shop.Stop())
		s.stop(pmcd)
	}
	useSavedState(s, "shop", ask)
	ask()
	s.wantRecorded("shop-saved.txt")
	wantNoDamage(s)
}
