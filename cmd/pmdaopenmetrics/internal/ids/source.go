package ids

import (
	"os"
	"slices"
)

// A Source holds the numbers of one source's metrics. A metric's key is its
// sample name, or any other text if that sample has been served under several names.
type Source struct {
	ledger *Ledger
	name   string

	// The ledger's lock guards the fields below.
	metrics  numbering
	carried  int // how many of the first metrics come from the Python agent
	records  map[string]Record
	overflow map[int]int // the cluster of each further 1024 metrics, from 1
}

// A Record is what must stay the same about a metric, besides its descriptor.
type Record struct {
	State   State
	Name    string // below the source, if it is not the usual one for the sample
	Renamed bool   // a clash has given it its fallback name for good
}

// A State says how a metric has been served.
type State string

// The states. The empty State is that of a metric that is new, or that version 1 of the file knew.
const (
	Unseen   State = "unseen"   // only the Python agent has seen a sample of it
	Served   State = "served"   // its source does not name its instances
	Given    State = "given"    // its instances have the names that its source gives them
	Numbered State = "numbered" // they have those names with their ids in front
)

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

// Slot returns the place of a metric, which it assigns if need be.
func (s *Source) Slot(key string) (Slot, error) {
	l := s.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	number, known := s.metrics.numbers[key]
	if !known {
		if number = len(s.metrics.names); number >= MaxNames {
			return Slot{}, ErrTooMany
		}
		s.metrics.put(number, key)
		l.dir.Changed(l)
	}
	block := number / perCluster
	if block == 0 {
		return Slot{l.clusters.numbers[s.name], number}, nil
	}
	if s.overflow[block] == 0 {
		cluster, err := l.takeCluster(l.nextOverflow)
		if err != nil {
			return Slot{}, err
		}
		if s.overflow[block] = cluster; cluster >= len(l.clusters.names) {
			l.nextOverflow--
		}
		l.dir.Changed(l)
	}
	return Slot{s.overflow[block], number % perCluster}, nil
}

// Lookup reports whether a metric has a place, and how many places the source has used.
func (s *Source) Lookup(key string) (known bool, used int) {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	_, known = s.metrics.numbers[key]
	return known, len(s.metrics.names)
}

// Carried reports whether the Python agent has served a sample name.
func (s *Source) Carried(sample string) bool {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	number, known := s.metrics.numbers[sample]
	return known && number < s.carried
}

// CarriedNames returns the sample names that the Python agent has served, by
// item. An item that it has not used has "".
func (s *Source) CarriedNames() []string {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	return slices.Clone(s.metrics.names[:min(s.carried, len(s.metrics.names))])
}

// PythonInstances returns the Python agent's instances of a carried metric.
func (s *Source) PythonInstances(slot Slot) (PythonTable, error) {
	return s.ledger.readPython(slot.Serial())
}

// HasPythonInstances reports whether the Python agent has served a carried metric with instances.
func (s *Source) HasPythonInstances(slot Slot) bool {
	_, err := os.Stat(s.ledger.pythonPath(slot.Serial()))
	return err == nil
}

// Record returns what is recorded about a metric.
func (s *Source) Record(key string) Record {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	return s.records[key]
}

// SetRecord replaces what is recorded about a metric that has a place.
func (s *Source) SetRecord(key string, r Record) {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	if s.records[key] != r {
		s.records[key] = r
		s.ledger.dir.Changed(s.ledger)
	}
}

// adoptPythonMetrics gives the Python agent's sample names their numbers. The lock must be held.
func (s *Source) adoptPythonMetrics(python []string) {
	python = python[:min(len(python), perCluster)]
	for _, sample := range python {
		if _, known := s.metrics.numbers[sample]; !known {
			s.records[sample] = Record{State: Unseen}
		}
	}
	if s.metrics.adopt(python, perCluster) || len(python) > s.carried {
		s.carried = max(s.carried, len(python))
		s.ledger.dir.Changed(s.ledger)
	}
}
