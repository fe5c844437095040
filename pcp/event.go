package pcp

import "time"

// An Event is one event record.
type Event struct {
	Time   time.Time
	Flags  EventFlags
	Params []EventParam

	// Missed, if positive, makes the record stand for that many lost events.
	// Such a record has no flags or parameters.
	Missed int
}

// An EventParam is one datum of an event. It is described by a metric of its
// own, and cannot itself hold events.
type EventParam struct {
	PMID  PMID
	Value Value
}

// EventFlags says what kind of occurrence an event marks.
type EventFlags uint32

// The event flags, which may be combined.
const (
	EventPoint     EventFlags = 1 << iota // something that took no time
	EventStart                            // the start of a span
	EventEnd                              // the end of a span
	EventHasID                            // the first parameter identifies the span
	EventHasParent                        // the second parameter identifies its parent
)
