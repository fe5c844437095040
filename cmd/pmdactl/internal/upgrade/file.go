package upgrade

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/internal/textfile"
)

const (
	fileVersion = 1
	// historyMark starts each comment that holds a record of the history.
	historyMark = "#: "
	heading     = `# Rules for pmlogrewrite(1), written by pmdactl. The lines that start with #:
# describe earlier versions of the agent, and each upgrade makes the rules anew
# from them. Put rules of your own in another file.
`
)

// RulesPath returns the file from which pmlogger_daily takes an agent's rules.
func RulesPath(pcpVarDir, agent string) string {
	return filepath.Join(pcpVarDir, "config", "pmlogrewrite", "pmdactl_"+agent+".conf")
}

// A record is one line of the history. The first has Version and Domain, and
// each later one has one of the other fields.
type record struct {
	Version int       `json:"version,omitempty"`
	Domain  int       `json:"domain,omitempty"`
	InDoms  []indomID `json:"indoms,omitempty"`
	Metric  *metric   `json:"metric,omitempty"`
}

// formatFile returns nil if the history knows nothing that the latest schema does not.
func formatFile(h *history, r *rules) []byte {
	worthKeeping := slices.DeleteFunc(slices.Sorted(maps.Keys(h.metrics)), func(name string) bool {
		return !h.metrics[name].Removed && len(h.metrics[name].Forms) == 1
	})
	if len(worthKeeping) == 0 {
		return nil
	}
	records := []record{{Version: fileVersion, Domain: h.domain}}
	for _, set := range h.indomSets {
		records = append(records, record{InDoms: set})
	}
	for _, name := range worthKeeping {
		records = append(records, record{Metric: h.metrics[name]})
	}

	text := bytes.NewBufferString(heading + "\n")
	lines := r.lines(h)
	if len(lines) == 0 {
		lines = []string{"global { }"} // A file without a rule is a syntax error.
	}
	for _, line := range lines {
		text.WriteString(line + "\n")
	}
	text.WriteString("\n")
	for _, rec := range records {
		line, _ := json.Marshal(rec) // Its fields always encode.
		fmt.Fprintf(text, "%s%s\n", historyMark, line)
	}
	return text.Bytes()
}

func parseHistory(text []byte) (*history, error) {
	h := &history{metrics: map[string]*metric{}}
	text = textfile.Decode(text)
	versioned := false
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		data, ok := strings.CutPrefix(strings.TrimSpace(line), historyMark)
		if !ok {
			continue
		}
		var rec record
		err := json.Unmarshal([]byte(data), &rec)
		switch {
		case rec.Version > fileVersion:
			return nil, fmt.Errorf("they have version %d, and this pmdactl reads up to %d; upgrade it", rec.Version, fileVersion)
		case err != nil:
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		case rec.Version > 0:
			h.domain, versioned = rec.Domain, true
		case rec.Metric == nil:
			h.addInDomSet(slices.Compact(slices.Sorted(slices.Values(rec.InDoms))))
		case len(rec.Metric.Forms) == 0:
			return nil, fmt.Errorf("line %d: %q has no forms", i+1, rec.Metric.Name)
		default:
			h.metrics[rec.Metric.Name] = rec.Metric
		}
	}
	if !versioned && len(bytes.TrimSpace(text)) > 0 {
		return nil, errors.New("pmdactl did not write them; give your own rules another file name")
	}
	return h, nil
}
