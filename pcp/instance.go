package pcp

import "strings"

// NoInstance is the instance id of the value of a metric with [NullInDom].
const NoInstance int32 = -1

// An Instance is one member of an instance domain. Within the domain, ids are
// unique and not negative, and names are unique up to their first space.
type Instance struct {
	ID   int32
	Name string
}

// An InstanceQuery asks for the instance with a name. Without a name it asks for
// the one with an id, or, if that is [NoInstance], for all of the domain.
type InstanceQuery struct {
	InDom InDomID
	ID    int32
	Name  string
}

// All reports whether q asks for every instance.
func (q InstanceQuery) All() bool { return q.ID == NoInstance && q.Name == "" }

// Matches reports whether q asks for inst. As everywhere in PCP, a name without
// a space also matches an instance whose first word it is.
func (q InstanceQuery) Matches(inst Instance) bool {
	if q.Name == "" {
		return q.ID == NoInstance || q.ID == inst.ID
	}
	firstWord, _, _ := strings.Cut(inst.Name, " ")
	return q.Name == inst.Name || q.Name == firstWord
}
