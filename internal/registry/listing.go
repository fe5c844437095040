package registry

import (
	"context"
	"sync"
	"weak"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// EncodedInstances implements answer.Lists.
func (r *Registry) EncodedInstances(ctx context.Context, id pcp.InDomID) (*pdu.Encoded, error) {
	d, err := r.findInDom(ctx, id)
	if err != nil {
		return nil, err
	}
	given, err := r.collectForList(ctx, d)
	if err == nil && given == nil && d.cache != nil {
		return d.listing.current(id, d.cache), nil
	}
	instances, err := d.list(given, err)
	return pdu.Encode(&pdu.Instances{InDom: id, Instances: instances}), err
}

// A lastListing keeps the reply that lists a domain, for as long as the instances
// stay the same and the garbage collector leaves it.
type lastListing struct {
	mu      sync.Mutex // guards the fields below
	version uint64     // of the domain's cache
	reply   weak.Pointer[pdu.Encoded]
}

// current returns the reply that lists the active instances of cache.
func (l *lastListing) current(id pcp.InDomID, cache *instcache.Cache) *pdu.Encoded {
	l.mu.Lock()
	defer l.mu.Unlock()
	version := cache.Version() // first, so that a change during List is not missed
	reply := l.reply.Value()
	if reply == nil || l.version != version {
		reply = cache.List().Encode(id)
		l.version, l.reply = version, weak.Make(reply)
	}
	return reply
}
