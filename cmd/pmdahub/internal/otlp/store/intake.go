package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/receiver"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/resource"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/totals"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/wire"
	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/series/index"
	"github.com/pmdago/pmda/internal/series/labelset"
)

const (
	maxInstance = 4000 // bytes in the name of a series
	maxMessages = 8    // for one service in one request, and in a reply

	// rowBytes is the memory for a series with its instance, but for its text.
	rowBytes = 200
)

var (
	errLong = fmt.Errorf("the attributes take over %d bytes in an instance's name", maxInstance)
	errFull = errors.New("the service has used two thirds of its limit of bytes, and keeps the rest for new runs of known series")
)

// An intake is one request on its way into the store. Its memory serves the next.
type intake struct {
	push    receiver.Push
	outcome receiver.Outcome
	reports map[*service]*report
	refused map[string]error // by service

	// These are of the current batch and point.
	serviceQuota *quota.Quota
	origin       resource.Origin
	arrival      totals.Arrival
	point        wire.Point
	observations totals.Observations

	key        []byte
	pairs      []wire.Pair
	attributes []otel.Attribute
	labels     []labelset.Label
}

var intakes = sync.Pool{New: func() any { return &intake{reports: map[*service]*report{}, refused: map[string]error{}} }}

func newIntake(push receiver.Push) *intake {
	in := intakes.Get().(*intake)
	in.push, in.outcome = push, receiver.Outcome{}
	return in
}

func (in *intake) free() {
	clear(in.reports)
	clear(in.refused)
	in.push, in.arrival = receiver.Push{}, totals.Arrival{}
	intakes.Put(in)
}

// take applies a batch, or rejects its points if its origin is bad. An error is the table's.
func (in *intake) take(st *Store, b *wire.Batch, bad error) error {
	points := 0
	for m := range b.Metrics() {
		points += m.Len
	}
	name := in.origin.Service
	if sv := st.find(name, in.push.UID); sv != nil && sv.take(in, b, bad) {
		return nil // Even without points, it shows that the sender is there.
	}
	for points > 0 && in.refused[name] == nil {
		sv, err := st.admit(in.origin.Name, name, in.push.UID)
		if err != nil {
			in.refused[name] = err
			in.say(err.Error())
		} else if sv.take(in, b, bad) {
			return nil
		}
	}
	in.outcome.Rejected += points
	return in.refused[name]
}

func (in *intake) say(messages ...string) {
	in.outcome.Messages = append(in.outcome.Messages, messages[:min(len(messages), maxMessages-len(in.outcome.Messages))]...)
}

// A report is what one service has to say about one request.
type report struct {
	taken    bool // some points
	rejected int
	reasons  []error
	messages []string // one for each reason, and then warnings
}

func (in *intake) reportOf(sv *service) *report {
	if in.reports[sv] == nil {
		in.reports[sv] = new(report)
	}
	return in.reports[sv]
}

// reject counts points, and keeps each reason with the first metric that had it.
func (r *report) reject(points int, metric []byte, reason error) {
	r.rejected += points
	isKnown := func(known error) bool { return known.Error() == reason.Error() }
	if points > 0 && len(r.reasons) < maxMessages && !slices.ContainsFunc(r.reasons, isKnown) {
		r.reasons = append(r.reasons, reason)
		r.messages = append(r.messages, fmt.Sprintf("metric %.200q: %v", metric, reason))
	}
}

// findRow returns the row of the current point, and adds one if need be. A step, if it
// has a name, is one more label.
func findRow[V any](rows *index.Table[V], in *intake, step labelset.Label) (*V, error) {
	in.key = append(binary.LittleEndian.AppendUint64(in.key[:0], in.origin.Subject), in.point.Attributes.Raw...)
	in.key = append(in.key, step.Value...)
	if row := rows.Find(in.key); row != nil {
		return row, nil
	}
	text, err := in.text(step)
	if err != nil {
		return nil, err
	}
	return rows.Insert(in.key, text, func() error {
		if in.serviceQuota.Room(quota.Bytes) < in.serviceQuota.Held()[quota.Bytes]/2 {
			return errFull
		}
		return in.arrival.Quota.Take(rowSize(text, 1))
	})
}

// rowSize returns what a series counts as if it is served as that many instances.
func rowSize(text packed.Text, instances int) quota.Amount {
	return quota.Amount{quota.Series: instances, quota.Bytes: instances * (rowBytes + len(text))}
}

func plus(a, b quota.Amount) quota.Amount {
	for kind := range a {
		a[kind] += b[kind]
	}
	return a
}

// text returns the instance's name and labels for the current point.
func (in *intake) text(step labelset.Label) (_ packed.Text, err error) {
	if in.attributes, err = in.origin.Append(in.attributes[:0], resource.Subject); err != nil {
		return "", err
	}
	if in.pairs, err = in.point.Attributes.Pairs(in.pairs); err != nil {
		return "", err
	}
	for _, pair := range in.pairs {
		if resource.IsSecret(pair.Key) {
			continue
		}
		value, err := pair.Value.Read()
		if err != nil {
			return "", err
		}
		in.attributes = append(in.attributes, otel.Attribute{Key: string(pair.Key), Value: value})
	}
	slices.SortStableFunc(in.attributes, func(a, b otel.Attribute) int { return strings.Compare(a.Key, b.Key) })
	in.labels = in.labels[:0]
	for _, a := range slices.Compact(in.attributes) {
		in.labels = append(in.labels, a.Value.Label(a.Key))
	}
	if step.Name != "" {
		in.labels = append(in.labels, step)
	}
	if text := labelset.Pack(in.labels); len(text.Name()) <= maxInstance {
		return text, nil
	}
	return "", errLong
}
