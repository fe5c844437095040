package pcp

import "fmt"

// A Level is a place where labels attach. Clients merge the labels of all the
// levels above a value; where names clash, the later level in this list wins.
type Level int32

// The levels, with their numbers on the wire.
const (
	LevelContext   Level = 1 << iota // the host; pmcd supplies these itself
	LevelDomain                      // the agent
	LevelInDom                       // an instance domain
	LevelCluster                     // the metrics whose PMIDs share a cluster
	LevelMetric                      // one metric; PCP also calls it the item
	LevelInstances                   // each instance of an instance domain
)

// String returns a name such as "cluster".
func (l Level) String() string {
	for bit, name := range [...]string{"context", "domain", "indom", "cluster", "metric", "instances"} {
		if l == 1<<bit {
			return name
		}
	}
	return fmt.Sprintf("level %d", int32(l))
}

// A Subject is what a request for labels or help is about.
type Subject struct {
	Level Level
	PMID  PMID    // for LevelMetric, and for LevelCluster, where the item is 0
	InDom InDomID // for LevelInDom and LevelInstances
}

// String returns the level and, where one applies, the id: "indom 253.1".
func (s Subject) String() string {
	switch s.Level {
	case LevelInDom, LevelInstances:
		return fmt.Sprintf("%v %v", s.Level, s.InDom)
	case LevelCluster:
		return fmt.Sprintf("%v %d.%d", s.Level, s.PMID.Domain(), s.PMID.Cluster())
	case LevelMetric:
		return fmt.Sprintf("%v %v", s.Level, s.PMID)
	default:
		return s.Level.String()
	}
}
