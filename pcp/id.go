package pcp

import "fmt"

// The largest value of each part of an identifier. Each part starts at 0.
const (
	MaxDomain  = 510
	MaxCluster = 1<<12 - 1
	MaxItem    = 1<<10 - 1
	MaxSerial  = 1<<22 - 1
)

const domainMask = 1<<9 - 1

// A PMID identifies a metric by its agent's domain, a cluster and an item.
type PMID uint32

// NullPMID identifies no metric.
const NullPMID PMID = 1<<32 - 1

// NewPMID packs a PMID. Bits beyond the range of each part are dropped.
func NewPMID(domain, cluster, item int) PMID {
	return PMID(domain&domainMask<<22 | cluster&MaxCluster<<10 | item&MaxItem)
}

// Domain returns the number of the agent that serves the metric.
func (id PMID) Domain() int { return int(id >> 22 & domainMask) }

// Cluster returns the middle part of the PMID.
func (id PMID) Cluster() int { return int(id >> 10 & MaxCluster) }

// Item returns the last part of the PMID.
func (id PMID) Item() int { return int(id & MaxItem) }

// String returns "domain.cluster.item", or "none" for [NullPMID].
func (id PMID) String() string {
	if id == NullPMID {
		return "none"
	}
	return fmt.Sprintf("%d.%d.%d", id.Domain(), id.Cluster(), id.Item())
}

// An InDomID identifies an instance domain: the set of things, such as disks,
// for each of which a metric has a value.
type InDomID uint32

// NullInDom is the instance domain of a metric that has a single value.
const NullInDom InDomID = 1<<32 - 1

// NewInDomID packs an InDomID. Bits beyond the range of each part are dropped.
func NewInDomID(domain, serial int) InDomID {
	return InDomID(domain&domainMask<<22 | serial&MaxSerial)
}

// Domain returns the number of the agent that serves the instance domain.
func (id InDomID) Domain() int { return int(id >> 22 & domainMask) }

// Serial returns the instance domain's number within its agent.
func (id InDomID) Serial() int { return int(id & MaxSerial) }

// String returns "domain.serial", or "none" for [NullInDom].
func (id InDomID) String() string {
	if id == NullInDom {
		return "none"
	}
	return fmt.Sprintf("%d.%d", id.Domain(), id.Serial())
}

// A Leaf is one name of a metric.
type Leaf struct {
	Name string // in full, such as "web.requests.total"
	PMID PMID
}
