package otlp

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/protocol/publish"
)

var errTooLong = fmt.Errorf("the request takes over %v to apply; send fewer resources in each", applyTimeout)

// largeWeight is where the store's memory begins to matter more than the time spent collecting garbage.
const largeWeight = 100_000

// collectGarbageSooner keeps the garbage of decoding from doubling a large heap.
var collectGarbageSooner = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
})

// A store keeps what has been pushed, and presents it to the table of services.
// It is safe for concurrent use.
type store struct {
	table *services.Table
	clock clock
	room  budget

	mu       sync.Mutex // guards the fields below
	services map[serviceKey]*service
	userRoom map[int]*budget
}

func newStore(table *services.Table, expire time.Duration) *store {
	return &store{
		table: table, clock: clock{time.Now(), expire}, room: budget{limit: maxTotalWeight},
		services: map[serviceKey]*service{}, userRoom: map[int]*budget{},
	}
}

// take applies a request. An error means that the table refused all of it.
func (st *store) take(data *metricspb.MetricsData, conn *connection) (result outcome, refused error) {
	arrived, taken := time.Now(), false
	for _, p := range readPushes(data, &result) {
		p.arrived, p.conn = arrived, conn
		err := errRemoved
		if time.Since(arrived) > applyTimeout {
			err = errTooLong
		}
		for errors.Is(err, errRemoved) {
			err = st.service(serviceKey{publish.Component(p.resource.service), conn.uid}).take(p, &result)
		}
		if err != nil {
			p.rejectAll(&result, err)
			refused = err
		}
		taken = taken || err == nil && len(p.batches) > 0
	}
	if errors.Is(result.reason, errFull) {
		// The next push gets the room of processes that have gone. They are the
		// user's own, unless the whole hub is full.
		anyUser := st.room.inUse() > maxTotalWeight*99/100
		st.removeSenders(func(sv *service, s *sender) bool { return s.process == nil && (anyUser || sv.key.uid == conn.uid) })
	}
	if st.room.inUse() > largeWeight {
		collectGarbageSooner()
	}
	if taken {
		return result, nil
	}
	return result, refused
}

func (st *store) service(key serviceKey) *service {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.userRoom[key.uid] == nil {
		st.userRoom[key.uid] = &budget{limit: maxUserWeight, parent: &st.room}
	}
	if st.services[key] == nil {
		st.services[key] = &service{key: key, store: st, room: budget{limit: maxServiceWeight, parent: st.userRoom[key.uid]}}
	}
	return st.services[key]
}

func (st *store) remove(key serviceKey) {
	st.mu.Lock()
	defer st.mu.Unlock()
	delete(st.services, key)
}

// close takes all services out of the table.
func (st *store) close() { st.removeSenders(func(*service, *sender) bool { return true }) }

func (st *store) removeSenders(doomed func(*service, *sender) bool) {
	st.mu.Lock()
	list := slices.Collect(maps.Values(st.services))
	st.mu.Unlock()
	for _, sv := range list {
		sv.removeSenders(doomed)
	}
}
