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

var (
	errNoCluster = errors.New("all 4091 clusters are taken")
	errTooMany   = errors.New("the source has had 32768 different metric names, which is the limit")
)

// A Ledger holds the numbers of one agent. It and its Sources are safe for concurrent use.
type Ledger struct {
	path   string
	domain int
	log    *slog.Logger
	dir    *statedir.Dir
	python []string // the Python agent's sources

	mu           sync.Mutex
	clusters     numbering
	sources      map[string]*Source
	nextOverflow int // counts down, while the clusters of sources count up
	readOnly     bool
}

// Open reads the numbers in a state directory. What goes wrong is logged.
func Open(stateDir string, domain int, log *slog.Logger) *Ledger {
	l := &Ledger{
		path: stateDir, domain: domain, log: log, dir: statedir.New(stateDir, log),
		sources: map[string]*Source{}, nextOverflow: lastCluster,
	}
	l.clusters.put(0, "control")
	condition := l.dir.Read(l.fileName(), l.parse)
	l.readOnly = condition == statedir.Untouchable
	l.python = l.readPython(0).Names
	if l.clusters.adopt(l.python, l.nextOverflow+1) || condition == statedir.Damaged {
		l.dir.Changed(l)
	}
	return l
}

// Flush saves the numbers given out so far. Call it before clients see them.
func (l *Ledger) Flush() { l.dir.Flush() }

// Source returns the numbers of the named source.
func (l *Ledger) Source(name string) (*Source, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	cluster, known := l.clusters.numbers[name]
	if !known {
		if cluster = len(l.clusters.names); cluster > l.nextOverflow {
			return nil, errNoCluster
		}
		l.clusters.put(cluster, name)
		l.dir.Changed(l)
	}
	s := l.source(name)
	if cluster < len(l.python) && l.python[cluster] == name {
		python := l.readPython(cluster).Names
		if carried := min(len(python), perCluster); s.metrics.adopt(python, perCluster) || carried > s.carried {
			s.carried = max(s.carried, carried)
			l.dir.Changed(l)
		}
	}
	return s, nil
}

func (l *Ledger) source(name string) *Source {
	if l.sources[name] == nil {
		l.sources[name] = &Source{ledger: l, name: name, renamed: map[string]bool{}, overflow: map[int]int{}}
	}
	return l.sources[name]
}

// A Source holds the numbers of one source's sample names.
type Source struct {
	ledger   *Ledger
	name     string
	metrics  numbering
	carried  int // how many of the first metrics come from the Python agent
	renamed  map[string]bool
	overflow map[int]int // the cluster of each further 1024 metrics, from 1
}

// Cluster returns the source's own number, which is the cluster of its first 1024 metrics.
func (s *Source) Cluster() int {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	return s.ledger.clusters.numbers[s.name]
}

// A Slot is a metric's place among the agent's ids.
type Slot struct{ Cluster, Item int }

// Serial returns the number of the metric's instance domain.
func (s Slot) Serial() int { return firstSerial + perCluster*s.Cluster + s.Item }

// Slot returns the place of a sample name, which it assigns if need be.
func (s *Source) Slot(sample string) (Slot, error) {
	l := s.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	number, known := s.metrics.numbers[sample]
	if !known {
		if number = len(s.metrics.names); number >= MaxNames {
			return Slot{}, errTooMany
		}
		s.metrics.put(number, sample)
		l.dir.Changed(l)
	}
	block := number / perCluster
	if block == 0 {
		return Slot{l.clusters.numbers[s.name], number}, nil
	}
	if s.overflow[block] == 0 {
		if l.nextOverflow < len(l.clusters.names) {
			return Slot{}, errNoCluster
		}
		s.overflow[block] = l.nextOverflow
		l.nextOverflow--
		l.dir.Changed(l)
	}
	return Slot{s.overflow[block], number % perCluster}, nil
}

// Carried reports whether the Python agent has served a sample name.
func (s *Source) Carried(sample string) bool {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	number, known := s.metrics.numbers[sample]
	return known && number < s.carried
}

// PythonInstances returns the Python agent's instances of a carried metric.
func (s *Source) PythonInstances(slot Slot) PythonTable { return s.ledger.readPython(slot.Serial()) }

// Rename records that a sample name is served under its fallback name from now on.
func (s *Source) Rename(sample string) {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	if !s.renamed[sample] {
		s.renamed[sample] = true
		s.ledger.dir.Changed(s.ledger)
	}
}

// Renamed reports whether Rename was ever called for a sample name.
func (s *Source) Renamed(sample string) bool {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	return s.renamed[sample]
}

func (l *Ledger) fileName() string { return fmt.Sprintf("%d.openmetrics", l.domain) }
