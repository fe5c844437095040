package pdu

import (
	"fmt"
	"math"
	"time"

	"github.com/pmdago/pmda/pcp"
)

const flagMissed = 1 << 31

// HoldsEvents reports whether values of type t are event records.
func HoldsEvents(t pcp.Type) bool { return t == pcp.TypeEvent || t == pcp.TypeHighResEvent }

// EventSize returns the most bytes that event takes in an array of either type.
func EventSize(event pcp.Event) int {
	size := 6 * wordSize
	for _, param := range event.Params {
		n := numberSize(param.Value.Type())
		if n == 0 {
			n = len(bytesOf(param.Value))
		}
		size += 2*wordSize + padded(n)
	}
	return size
}

func appendEvents(dst []byte, t pcp.Type, events []pcp.Event) ([]byte, error) {
	e := encoder{buf: dst}
	e.int(len(events))
	for _, event := range events {
		if t == pcp.TypeHighResEvent {
			e.int64(event.Time.Unix())
			e.int64(int64(event.Time.Nanosecond()))
		} else {
			e.uint32(uint32(event.Time.Unix()))
			e.int(event.Time.Nanosecond() / 1000)
		}
		if event.Missed > 0 {
			e.uint32(flagMissed)
			e.int(min(event.Missed, math.MaxInt32))
			continue
		}
		e.uint32(uint32(event.Flags) &^ flagMissed)
		e.int(len(event.Params))
		for _, param := range event.Params {
			if err := e.eventParam(param); err != nil {
				return nil, err
			}
		}
	}
	return e.buf, nil
}

func (e *encoder) eventParam(param pcp.EventParam) error {
	e.uint32(uint32(param.PMID))
	switch t := param.Value.Type(); {
	case numberSize(t) == 4:
		e.uint32(blockHeader(t, 4))
		e.uint32(uint32(bitsOf(param.Value)))
	case numberSize(t) == 8:
		e.uint32(blockHeader(t, 8))
		e.int64(int64(bitsOf(param.Value)))
	case t == pcp.TypeString || t == pcp.TypeAggregate:
		// One too long for its header makes the whole array too long, and is refused then.
		payload := bytesOf(param.Value)
		e.uint32(blockHeader(t, len(payload)))
		e.buf = appendPadded(e.buf, payload)
	default:
		return fmt.Errorf("event parameter %v holds events itself: %w", param.PMID, pcp.ErrType)
	}
	return nil
}

func parseEvents(t pcp.Type, payload []byte) (pcp.Value, error) {
	d := decoder{rest: payload}
	events := make([]pcp.Event, d.count(4*wordSize))
	for i := range events {
		event := &events[i]
		if t == pcp.TypeHighResEvent {
			event.Time = time.Unix(d.int64(), d.int64())
		} else {
			event.Time = time.Unix(int64(d.uint32()), int64(d.int32())*1000)
		}
		flags := d.uint32()
		if flags&flagMissed != 0 {
			event.Missed = d.int()
			continue
		}
		event.Flags = pcp.EventFlags(flags)
		for range d.count(2 * wordSize) {
			event.Params = append(event.Params, d.eventParam())
		}
	}
	if t == pcp.TypeHighResEvent {
		return pcp.HighResEventsValue(events...), d.finish()
	}
	return pcp.EventsValue(events...), d.finish()
}

func (d *decoder) eventParam() pcp.EventParam {
	id, header := pcp.PMID(d.uint32()), d.uint32()
	size := blockLength(header) - wordSize
	value, err := parsePayload(pcp.Type(header>>24), d.take(size))
	if err != nil {
		d.fail(err.Error())
	}
	d.take(padded(size) - size)
	return pcp.EventParam{PMID: id, Value: value}
}
