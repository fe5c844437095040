package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// Loading and saving are timed with the churn workload at one instance, which
// is i1 in the first fetch and i2 in the second. The file ends with i1 and
// lacks i2, so the first fetch needs all of it and the second changes it.

func idFile(tree *pcplab.Tree) string {
	return filepath.Join(tree.StateDir(), fmt.Sprintf("%d.0", workload.Domain))
}

// writeSavedIDs writes a pmdaCache file, the format of both libraries.
func writeSavedIDs(tree *pcplab.Tree, r row) {
	text := []byte("2 0 2147483647\n")
	now := time.Now().Unix()
	for id := range r.saved - 1 {
		text = fmt.Appendf(text, "%d %d s%d\n", id, now, id)
	}
	text = fmt.Appendf(text, "%d %d %s\n", r.saved-1, now, workload.Name(1))
	check(os.WriteFile(idFile(tree), text, 0o644))
}

// loadIDs times an agent from its start until it serves the last id in the file.
func loadIDs(s *session) time.Duration {
	took := firstFetch(s)
	// A load that overruns the agent's deadline costs it a fetch, and then a later instance is served.
	if id := int32(s.saved - 1); s.fetches == 1 && s.number(id) != 1 {
		failf("the instance did not get its saved id %d", id)
	}
	return took
}

// saveIDs times an agent from a fetch that brings one new name until it has saved all and exited.
func saveIDs(s *session) time.Duration {
	loadIDs(s)
	return fetchAndExit(s, time.Now(), s.saved+1)
}

// assignIDs times the whole life of an agent that starts with no file and serves one fetch.
func assignIDs(s *session) time.Duration { return fetchAndExit(s, s.started, s.spec.Instances) }

// fetchAndExit returns the time from start to the agent's exit. The ids in the
// reply are checked against the file, which must have at least want of them.
func fetchAndExit(s *session, start time.Time, want int) time.Duration {
	s.ask(s.fetchRequest)
	s.close()
	check(s.process.Wait())
	took := time.Since(start)

	_, entries, _ := bytes.Cut(must(os.ReadFile(idFile(s.tree))), []byte("\n"))
	if got := bytes.Count(entries, []byte("\n")); got < want {
		failf("want %d saved ids, got %d", want, got)
	}
	s.numbers = savedNumbers(string(entries))
	check(s.checkResult(s.reply))
	return took
}

// savedNumbers returns the numbers of the workload's instances, by id.
func savedNumbers(entries string) map[int32]int {
	numbers := map[int32]int{}
	for line := range strings.Lines(entries) {
		id, _, _ := strings.Cut(line, " ")
		if _, number, ours := strings.Cut(strings.TrimSpace(line), " i"); ours {
			numbers[int32(must(strconv.ParseInt(id, 10, 32)))] = must(strconv.Atoi(number))
		}
	}
	return numbers
}
