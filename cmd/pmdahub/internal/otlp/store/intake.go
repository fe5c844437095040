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
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/series/index"
	"github.com/pmdago/pmda/internal/series/labelset"
)

const (
	maxInstance = 4000 // bytes in the name of a series
	maxMessages = 8    // for one service in one request, and in a reply

)

var (
	errLong = fmt.Errorf("the attributes take over %d bytes in an instance's name", maxInstance)
	errFull = errors.New("the service has used two thirds of its limit of bytes, and keeps the rest for new runs of known series")
)

// An intake is one request on its way into the store. Its memory serves the next.
type intake struct {
	push     receiver.Push
	outcome  receiver.Outcome
	services map[*service][]string // that it has reached, with the reasons for which each has rejected points

	// These are of the current batch and point.
	service      *service
	origin       resource.Origin
	arrival      totals.Arrival
	point        wire.Point
	observations totals.Observations
	madeText     bool // for some point of the current metric

	key        []byte
	pairs      []wire.Pair
	attributes []otel.Attribute
	labels     []labelset.Label
}

var intakes = sync.Pool{New: func() any { return &intake{services: map[*service][]string{}} }}

func newIntake(push receiver.Push) *intake {
	in := intakes.Get().(*intake)
	in.push, in.outcome = push, receiver.Outcome{}
	return in
}

func (in *intake) free() {
	clear(in.services)
	in.push, in.service, in.arrival = receiver.Push{}, nil, totals.Arrival{}
	intakes.Put(in)
}

func (in *intake) say(message string) {
	if o := &in.outcome; len(o.Messages) < maxMessages && !slices.Contains(o.Messages, message) {
		o.Messages = append(o.Messages, message)
	}
}

// reject counts points of the current batch, and reports each reason with the first metric that had it.
func (in *intake) reject(points int, metric []byte, reason error) {
	sv := in.service
	sv.rejected, in.outcome.Rejected = sv.rejected+uint64(points), in.outcome.Rejected+points
	if known := in.services[sv]; points > 0 && len(known) < maxMessages && !slices.Contains(known, reason.Error()) {
		in.services[sv] = append(known, reason.Error())
		fault := fmt.Errorf("metric %.200q: %w", metric, reason)
		sv.process.Fault(fault)
		in.say(fault.Error())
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
	text, err := in.sharedText(step)
	if err != nil {
		return nil, err
	}
	return rows.Insert(in.key, text, func() error {
		if q := in.service.quota; q.Room(quota.Bytes) < q.Held()[quota.Bytes]/2 {
			return errFull
		}
		return in.arrival.Quota.Take(rowSize(text, 1))
	})
}

// rowSize returns what a series counts as if it is served as that many instances.
func rowSize(text packed.Text, instances int) quota.Amount {
	size := engine.SeriesCost(text)
	for kind := range size {
		size[kind] *= instances
	}
	return size
}

func plus(a, b quota.Amount) quota.Amount {
	for kind := range a {
		a[kind] += b[kind]
	}
	return a
}

// sharedText is text that saves memory, as a service's instruments often have the same attributes.
func (in *intake) sharedText(step labelset.Label) (packed.Text, error) {
	if lender := in.service.lender; lender != nil {
		if text := lender.rows.TextOf(in.key); text != "" {
			return text, nil
		}
	}
	in.madeText = true
	return in.text(step)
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
