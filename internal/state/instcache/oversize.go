package instcache

import (
	"math"

	"github.com/pmdago/pmda/internal/state/statedir"
)

// Files from a release without a limit can hold millions of instances that would
// be forgotten as soon as they were loaded. So a sample of a large file's lines
// tells which stamps are too old, and the lines that have those are skipped.

const (
	// Files up to this size are loaded whole, unless other domains have used up
	// half the limit. A million active instances with short names fit.
	maxWholeSize = 48 << 20
	// Files up to this size are always loaded whole.
	minSampledSize = 64 << 10
	// minKept is how many inactive instances a domain loads however many others have.
	minKept = 1000
	// activeSpread is by how many seconds the stamps of one save's active instances can differ.
	activeSpread = 1
)

// wasActive reports whether an instance was probably active when its file was
// last written, which gave it the file's newest stamp.
func wasActive(stamp, newest uint32) bool { return stamp <= newest && newest-stamp <= activeSpread }

// oldestWorthLoading returns the stamp below which lines are skipped, for each file.
func (d *domain) oldestWorthLoading() (journal, cache uint32) {
	size, others := d.dir.Size(d.file)+d.dir.Size(d.file+journalSuffix), int(d.limiter.total.Load())
	if size <= minSampledSize || size <= maxWholeSize && others <= d.limiter.limit/2 {
		return 0, 0
	}
	inactive := stampCounts{}
	journal, cache = d.estimateInactive(d.file+journalSuffix, inactive), d.estimateInactive(d.file, inactive)
	oldest, _ := inactive.oldestKept(max(d.limiter.limit-others, minKept))
	return min(journal, oldest), min(cache, oldest)
}

// estimateInactive adds a file's inactive instances to inactive, and returns a
// stamp that none of its active ones is below.
func (d *domain) estimateInactive(file string, inactive stampCounts) (active uint32) {
	counts, newest := stampCounts{}, uint32(activeSpread)
	scale := d.dir.Sample(file, func(line []byte) {
		f := statedir.Fields{Rest: line}
		if r := parseIDAndStamp(&f); f.Err == nil {
			counts[r.stamp] += units(len(f.Rest))
			newest = max(newest, r.stamp)
		}
	})
	for stamp, count := range counts {
		if !wasActive(stamp, newest) {
			inactive[stamp] += int(float64(count) * scale)
		}
	}
	return newest - activeSpread
}

// skips reports whether a line's stamp is below oldest. Its id is not given again even so.
func (l *loader) skips(line []byte, oldest uint32) bool {
	if oldest == 0 {
		return false
	}
	f := statedir.Fields{Rest: line}
	id, stamp := f.Uint(), f.Uint()
	if len(f.Rest) == 0 || id > math.MaxInt32 || stamp >= oldest {
		return false
	}
	l.noteID(int32(id), f.Rest[0] == '[')
	l.forgotten++
	return true
}
