// Package decode writes the documents of a source to the series engine as they arrive,
// and names their metrics and instances as PCP's Python agent does.
//
// Exporters list the same series time after time. So a line is first looked up by its
// own bytes, and usually nothing but its value is parsed.
package decode

import (
	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// A Source is the metrics of one source. It reads one document at a time, and only
// Close may overlap that.
type Source struct {
	ids    *ids.Source
	reg    *pmda.Registry
	set    *engine.Set
	mirror *engine.Mirror

	hasNewIDs bool // that are not yet saved

	// These go with the latest document that was committed.
	settings *config.Source
	excluded map[string]bool    // the sample names that the settings are known to exclude
	labels   pcp.Labels         // of its clusters
	metrics  map[string]*metric // by sample name
}

// A metric is the samples of one name, for as long as they are read in the same way.
type metric struct {
	*engine.Metric
	sample     string
	name       string    // in PCP, below the source, if nothing is in its way
	stated     expo.Desc // Explicit if a METADATA line or a PCP comment gave it
	fromPython bool      // the Python agent has served it

	accepted  bool // an ACCEPT line lets it change its shape under its name
	guessed   bool // nothing but the name suggests the semantics and units
	histogram bool // its samples are a histogram's buckets
	notGiven  bool // a sample has had labels, but none that names its instance

	// hasInstances says that it starts with instances even if no sample has a name for
	// one, as when all labels are optional.
	hasInstances bool

	comments      uint64 // the hash of those before its first sample
	usual, placed string // the name that it asked for and the one that it got, once it has one

	// respelled has the instances that keep an earlier name, by their usual names.
	respelled map[string]string
	earlier   *instcache.Cache // its saved instances, while a document needs them
}

// New returns a Source that has no metrics yet, and serves them from reg.
func New(numbers *ids.Source, reg *pmda.Registry) *Source {
	s := &Source{ids: numbers, reg: reg}
	s.set = engine.NewSet(numbers.Prefix, quota.Amount{quota.Names: 2 * ids.MaxNames}) // for a document and the one before it
	s.mirror = engine.NewMirror(s.set, reg, pythonNaming{s})
	return s
}

// Close withdraws the metrics for good.
func (s *Source) Close() { s.mirror.Close() }
