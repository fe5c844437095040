package otlp

import (
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/bridge/otel"
)

// This file tells which process a push comes from, and which process a new one
// has replaced. OTLP says neither, so both follow from times and connections.

const (
	// maxRecent is how many of a sender's requests are known again when they are retried.
	maxRecent = 32

	// maxCompared is how many points of a push are compared with each sender's series.
	maxCompared = 2048

	// minSilence is how long a process whose connection is open must have been
	// silent before another may replace it.
	minSilence = time.Second
)

// A history is when and how a sender has pushed.
type history struct {
	heard  time.Duration // by the hub's clock
	conn   *connection   // of its latest push
	last   uint64        // the latest time of a point
	period uint64        // between its last two collections
	recent []interval    // of the first point of each recent push
}

func (h *history) note(p *push, now time.Duration) {
	h.heard, h.conn = now, p.conn
	if len(p.batches) == 0 {
		return
	}
	if since := max(h.last, p.first); p.last > h.last && since != 0 && since < p.last {
		h.period = p.last - since
	}
	if h.last = max(h.last, p.last); len(h.recent) == maxRecent {
		h.recent = slices.Delete(h.recent, 0, 1)
	}
	h.recent = append(h.recent, intervalOf(p.batches[0].points[0]))
}

// senderOf returns the one of senders that p comes from, or nil.
func senderOf(p *push, senders []*sender) *sender {
	var best *sender
	for _, s := range senders {
		if s.resource.key != p.resource.key {
			continue
		}
		if p.resource.instanceID != "" {
			return s
		}
		continues, overlaps := s.compare(p)
		switch {
		case continues:
			return s
		case overlaps || s.conn != p.conn && s.conn.isOpen() && s.process != nil:
			// It is another process.
		case best == nil || s.conn == p.conn || best.conn != p.conn && s.heard > best.heard:
			best = s
		}
	}
	return best
}

// compare reports whether p carries on from what s has sent, or else whether it
// has a series that s has counted from another start.
func (s *sender) compare(p *push) (continues, overlaps bool) {
	if len(p.batches) == 0 {
		return false, false
	}
	if first := intervalOf(p.batches[0].points[0]); first.end != 0 && slices.Contains(s.recent, first) {
		return true, false
	}
	var keys keyMaker
	left := maxCompared
	for _, b := range p.batches {
		st := s.byID[b.id]
		if st == nil {
			continue
		}
		points := b.points[:min(len(b.points), left)]
		left -= len(points)
		for _, pt := range points {
			key, err := keys.of(pt.GetAttributes())
			known, start := st.byKey[string(key)], pt.GetStartTimeUnixNano()
			switch {
			case err != nil || known == nil || start == 0:
			case start == known.covered.start, start == known.covered.end && (b.delta || b.id.kind == otel.Gauge):
				return true, false
			case b.delta:
				overlaps = overlaps || start < known.covered.end && !known.lacks(intervalOf(pt))
			case b.id.kind != otel.Gauge:
				overlaps = true
			}
		}
	}
	return false, overlaps
}

// replacedBy reports whether the process that first pushes p is a restart of s.
func (s *sender) replacedBy(p *push) bool {
	switch {
	case p.resource.instanceID != "" && p.resource.instanceID == s.resource.instanceID:
		return p.first >= s.last // Only its other attributes have changed.
	case p.first == 0 || p.first < s.last || p.last < s.last:
		return false // They ran at the same time, or may have.
	case !s.conn.isOpen():
		return true
	case s.conn == p.conn: // A collector relays both.
		return p.last-s.last >= uint64(minSilence)
	default:
		return p.last-s.last > max(s.period, uint64(minSilence))
	}
}
