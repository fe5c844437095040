package hub

import (
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pmdago/pmda/cmd/internal/recorded"
	"github.com/pmdago/pmda/internal/protocol/publish"
)

// A recording knows which services pmlogger records, which pmdactl may change at any time.
type recording struct {
	varDir, root string
	flagged      []string // by --record

	mu      sync.Mutex // guards the fields below
	names   []string
	changed time.Time // the time of pmdactl's folder when names was read
}

func (r *recording) services() []string {
	info, err := os.Stat(recorded.Dir(r.varDir))
	if err != nil {
		return r.flagged
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if info.ModTime().Equal(r.changed) {
		return r.names
	}
	// Two changes in quick succession may leave the same time.
	if time.Since(info.ModTime()) > time.Second {
		r.changed = info.ModTime()
	}
	r.names = slices.Clone(r.flagged)
	for _, subtree := range recorded.Subtrees(r.varDir) {
		rest, below := strings.CutPrefix(subtree, r.root+".")
		if name, _, _ := strings.Cut(rest, "."); below && name != publish.Control && !slices.Contains(r.names, name) {
			r.names = append(r.names, name)
		}
	}
	return r.names
}
