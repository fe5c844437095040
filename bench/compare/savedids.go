package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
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
func writeSavedIDs(tree *pcplab.Tree, r row) error {
	text := []byte("2 0 2147483647\n")
	now := time.Now().Unix()
	for id := range r.saved - 1 {
		text = fmt.Appendf(text, "%d %d s%d\n", id, now, id)
	}
	text = fmt.Appendf(text, "%d %d %s\n", r.saved-1, now, workload.Name(1))
	return os.WriteFile(idFile(tree), text, 0o644)
}

// loadIDs times an agent from its start until it serves the last id in the file.
func loadIDs(s *session, r row) (time.Duration, error) {
	took, err := firstFetch(s, r)
	if err != nil {
		return 0, err
	}
	// A load that overruns the agent's deadline costs it a fetch, and then a later instance is served.
	if id := int32(r.saved - 1); s.fetches == 1 && s.number(id) != 1 {
		return 0, fmt.Errorf("the instance did not get its saved id %d", id)
	}
	return took, nil
}

// saveIDs times an agent from a fetch that brings one new name until it has saved all and exited.
func saveIDs(s *session, r row) (time.Duration, error) {
	if _, err := loadIDs(s, r); err != nil {
		return 0, err
	}
	return fetchAndExit(s, time.Now(), r.saved+1)
}

// assignIDs times the whole life of an agent that starts with no file and serves one fetch.
func assignIDs(s *session, r row) (time.Duration, error) {
	return fetchAndExit(s, s.started, r.spec.Instances)
}

// fetchAndExit returns the time from start to the agent's exit. The ids in the
// reply are checked against the file, which must have at least want of them.
func fetchAndExit(s *session, start time.Time, want int) (time.Duration, error) {
	if _, err := s.ask(s.fetchRequest); err != nil {
		return 0, err
	}
	if err := s.hangUp(); err != nil {
		return 0, err
	}
	took := time.Since(start)

	text, err := os.ReadFile(idFile(s.tree))
	if err != nil {
		return 0, err
	}
	_, entries, _ := bytes.Cut(text, []byte("\n"))
	if got := bytes.Count(entries, []byte("\n")); got < want {
		return 0, fmt.Errorf("want %d saved ids, got %d", want, got)
	}
	if s.numbers, err = savedNumbers(entries); err != nil {
		return 0, err
	}
	return took, s.checkResult(s.reply)
}

// savedNumbers returns the numbers of the workload's instances, by id.
func savedNumbers(entries []byte) (map[int32]int, error) {
	numbers := map[int32]int{}
	for line := range bytes.Lines(entries) {
		id, _, _ := bytes.Cut(line, []byte(" "))
		_, number, ours := bytes.Cut(bytes.TrimSpace(line), []byte(" i"))
		if !ours {
			continue
		}
		n, idErr := strconv.ParseInt(string(id), 10, 32)
		i, numberErr := strconv.Atoi(string(number))
		if idErr != nil || numberErr != nil {
			return nil, fmt.Errorf("bad line among the saved ids: %q", line)
		}
		numbers[int32(n)] = i
	}
	return numbers, nil
}
