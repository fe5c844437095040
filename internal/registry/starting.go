package registry

import (
	"context"
	"time"

	"github.com/pmdago/pmda/internal/refresh"
	"github.com/pmdago/pmda/internal/refresh/trees"
	"github.com/pmdago/pmda/internal/state/catalog"
)

// Starting marks the registry as incomplete until done is called. Meanwhile the
// metrics of the last run are awaited: they are listed and described, as they
// will probably be registered again.
func (r *Registry) Starting() (done func()) {
	leave := r.starting.Enter()
	r.version.Add(1)
	return func() {
		leave()
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.attachment != nil {
			r.retireUnexpected()
		}
	}
}

// begin begins a request. It waits a moment for a start-up that has only just
// begun, so that the client of a quick agent never sees it half started.
func (r *Registry) begin(ctx context.Context) (request trees.Request, starting bool, err error) {
	request = trees.Request{Policy: r.policy.Load(), Began: time.Now()}
	if request.Policy == nil {
		return request, false, ErrNotServing
	}
	period := r.starting.Current()
	if period == nil {
		return request, false, nil
	}
	refresh.Await(ctx, period.Over, period.Began.Add(request.Policy.ShortWait()))
	return request, r.starting.Holds(), nil
}

// refresh refreshes trees for a request other than a fetch.
func (r *Registry) refresh(ctx context.Context, request trees.Request, scope trees.Scope) {
	r.afterRefresh(r.trees.RefreshForMetadata(ctx, request, scope))
}

func (r *Registry) afterRefresh(firstSuccess bool) {
	if firstSuccess {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.retireUnexpected()
	}
}

// retireUnexpected stops waiting for the metrics of the last run that can no
// longer be expected: start-up is over, and the tree above them, if any, has been read.
func (r *Registry) retireUnexpected() {
	if r.starting.Holds() {
		return
	}
	for _, m := range r.awaited {
		if tree, found := r.trees.Above(m.Name); !found || tree.Succeeded {
			r.catalog.Retire(m.Name)
			r.stopAwaiting(m)
		}
	}
}

func (r *Registry) stopAwaiting(m *catalog.Metric) {
	if m == nil {
		return
	}
	delete(r.awaited, m.Desc.PMID)
	delete(r.awaitedName, m.Name)
	for _, alias := range m.Aliases {
		delete(r.awaitedName, alias)
	}
}
