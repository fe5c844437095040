// Package resource decides, from a resource's attributes and a scope, which service
// some metrics belong to, what they are about, and which sender has counted them.
package resource

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/totals"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/wire"
	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/protocol/publish"
)

const (
	// unknownService is OpenTelemetry's name for a service that gives none.
	unknownService = "unknown_service"
	instanceID     = "service.instance.id"
)

// typedLanguages have SDKs in which an instrument of integers never has a fraction.
var typedLanguages = []string{"go", "java", "dotnet", "rust", "cpp", "swift"}

// An Origin is where a batch of metrics comes from. It refers to the batch's memory.
type Origin struct {
	Name    string // of the service, as the sender spells it
	Service string // as the hub does

	FromReceiver bool // of a Collector
	// Mirrors says that cumulative values are those of a server, and not the sender's own counts.
	Mirrors bool

	// These hashes differ if the attributes of a class do. They are saved.
	Subject, Description uint64
	// Process stands for the whole resource of an SDK, and Sender for a resource with a scope.
	Process, Sender uint64

	pairs, scope []wire.Pair
	classes      []Class
}

// Read sets o for a batch, and reuses its memory. The service is known even after an error.
func (r *Rules) Read(o *Origin, b *wire.Batch) error {
	var badResource, badScope error
	o.pairs, badResource = b.Resource.Pairs(o.pairs)
	o.scope, badScope = b.Scope.Pairs(o.scope)
	name, receiver := o.text("service.name"), receiverOf(b.ScopeName)
	if len(name) == 0 || receiver != nil && bytes.HasPrefix(name, []byte(unknownService)) {
		name = receiver
	}
	if string(name) != o.Name || o.Name == "" {
		o.Name = cmp.Or(string(name), unknownService)
		o.Service = publish.Component(o.Name)
	}
	if err := cmp.Or(badResource, badScope); err != nil {
		return fmt.Errorf("its resource or scope: %w", err)
	}

	var hashes [Dropped + 1]uint64
	o.FromReceiver, o.classes = receiver != nil, o.classes[:0]
	for i, pair := range o.pairs {
		class := r.classOf(o, i)
		o.classes, hashes[class] = append(o.classes, class), hashes[class]+hash(pair.Key, pair.Value)
	}
	o.Subject, o.Description = hashes[Subject], hashes[Descriptive]
	o.Process = hashes[Subject] + hashes[Run] + hashes[Descriptive]
	o.Sender = o.Process + hash(b.ScopeName, b.ScopeVersion)
	for _, pair := range o.scope {
		o.Sender += hash(pair.Value, pair.Key)
	}
	// The StatsD receiver does its own counting. An operator who makes runs of a receiver's subjects wants their total.
	o.Mirrors = o.FromReceiver && string(receiver) != "statsd" && hashes[Run] == 0
	switch {
	case o.Mirrors:
		o.Process = totals.Mirror
	case o.FromReceiver:
		o.Process = 0
	}
	return nil
}

func hash(key, value []byte) uint64 { return totals.Mix(xxhash.Sum64(key), xxhash.Sum64(value)) }

// receiverOf returns "redis" for a scope such as ".../receiver/redisreceiver/internal/scraper",
// or "otelcol/redisreceiver" as older Collectors have it. Otherwise it returns nil.
func receiverOf(scope []byte) []byte {
	rest, found := bytes.CutPrefix(scope, []byte("otelcol/"))
	if !found {
		_, rest, _ = bytes.Cut(scope, []byte("/receiver/"))
	}
	component, _, _ := bytes.Cut(rest, []byte("/"))
	if name, found := bytes.CutSuffix(component, []byte("receiver")); found && len(name) > 0 {
		return name
	}
	return nil
}

func (o *Origin) find(key string) int {
	return slices.IndexFunc(o.pairs, func(pair wire.Pair) bool { return string(pair.Key) == key })
}

func (o *Origin) text(key string) []byte {
	if i := o.find(key); i >= 0 {
		return o.pairs[i].Value.Text()
	}
	return nil
}

// ChosenID returns the service.instance.id of an SDK, if that names its instances.
func (o *Origin) ChosenID() []byte {
	if i := o.find(instanceID); i >= 0 && o.classes[i] == Subject && !o.FromReceiver {
		return o.pairs[i].Value.Text()
	}
	return nil
}

// HasTypes reports whether integers will stay integers.
func (o *Origin) HasTypes() bool {
	return slices.Contains(typedLanguages, string(o.text("telemetry.sdk.language")))
}

// Append appends the attributes of a class, sorted by key.
func (o *Origin) Append(dst []otel.Attribute, class Class) ([]otel.Attribute, error) {
	for i, pair := range o.pairs {
		if o.classes[i] != class {
			continue
		}
		value, err := pair.Value.Read()
		if err != nil {
			return dst, fmt.Errorf("its resource: %w", err)
		}
		dst = append(dst, otel.Attribute{Key: string(pair.Key), Value: value})
	}
	return dst, nil
}
