// Package ids numbers sources and metrics as PCP's Python agent does, starting
// from that agent's files, which it never changes.
package ids

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

const (
	perCluster  = pcp.MaxItem + 1
	firstSerial = pcp.MaxCluster + 1
	// lastCluster is the last whose instance domains all have a serial.
	lastCluster = (pcp.MaxSerial - firstSerial) / perCluster

	// MaxNames is how many sample names a source can ever have. It keeps one
	// that invents names without end from using up the clusters of the others.
	MaxNames = 32 * perCluster
)

// ErrTooMany reports a source that has used up its numbers.
var ErrTooMany = errors.New("the source has had 32768 different metric names, which is the limit")

// A Ledger holds the numbers of one agent. It and its Sources are safe for concurrent use.
type Ledger struct {
	path     string
	domain   int
	log      *slog.Logger
	dir      *statedir.Dir
	python   []string // the Python agent's sources
	readOnly bool

	mu           sync.Mutex // guards the fields below
	clusters     numbering
	sources      map[string]*Source
	nextOverflow int            // counts down, while the clusters of sources count up
	displaced    map[int]string // the Python agent's sources that have lost their clusters
	configured   map[string]bool
	spare        []int // the clusters of sources that are not configured, once spareListed is set
	spareListed  bool
}

// Open reads the numbers in a state directory. Damage is logged, and the error
// is for a failure that may pass.
func Open(stateDir string, domain int, log *slog.Logger) (*Ledger, error) {
	l := &Ledger{
		path: stateDir, domain: domain, log: log, dir: statedir.New(stateDir, log),
		sources: map[string]*Source{}, nextOverflow: lastCluster, displaced: map[int]string{},
	}
	python, err := l.readPython(0)
	if err != nil {
		return nil, err
	}
	l.python = python.Names
	l.clusters.put(0, "control")
	condition := l.dir.Read(l.fileName(), l.parse)
	l.readOnly = condition == statedir.Untouchable
	l.dir.Attach()
	if l.adoptPythonSources() || condition == statedir.Damaged {
		l.dir.Changed(l)
	}
	return l, nil
}

// Flush saves the numbers given out so far. Call it before clients see them.
func (l *Ledger) Flush() { l.dir.Flush() }

// Close saves the numbers for the last time.
func (l *Ledger) Close() { l.dir.Detach() }

// Source returns the numbers of the named source.
func (l *Ledger) Source(name string) (_ *Source, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	cluster, known := l.clusters.numbers[name]
	if !known {
		if cluster, err = l.takeCluster(len(l.clusters.names)); err != nil {
			return nil, err
		}
		l.clusters.put(cluster, name)
		l.dir.Changed(l)
	}
	s := l.source(name)
	if cluster < len(l.python) && l.python[cluster] == name {
		python, err := l.readPython(cluster)
		if err != nil {
			return nil, err
		}
		s.adoptPythonMetrics(python.Names)
	}
	return s, nil
}

func (l *Ledger) source(name string) *Source {
	if l.sources[name] == nil {
		l.sources[name] = &Source{ledger: l, name: name, records: map[string]Record{}, overflow: map[int]int{}}
	}
	return l.sources[name]
}

func (l *Ledger) fileName() string { return fmt.Sprintf("%d.openmetrics", l.domain) }
