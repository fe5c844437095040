package pmda

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/refresh/poll"
	"github.com/pmdago/pmda/internal/registry"
	"github.com/pmdago/pmda/pcp"
)

// A Registry is the [Handler] that serves registered sources.
//
// The zero Registry is ready to use and must not be copied afterwards. Its
// methods may be called at any time from any goroutine, and all but those that
// implement Handler from callbacks too.
// It belongs to the first agent that serves it, whose domain it keeps.
type Registry struct {
	BaseHandler
	holder //nolint:unused // registry.Of reaches it through a promoted method
}

// holder keeps the embedded field's name unexported.
type holder = registry.Holder //nolint:unused // as above

func (r *Registry) inner() *registry.Registry { return registry.Of(r) }

// ErrConflict is wrapped by the error from [Registry.Register] when a name or an
// id is taken, or a name would be both a metric and a subtree.
var ErrConflict = registry.ErrConflict

// Register adds sources, all or none, and tells running clients. An error names the
// metric at fault. Leave a source's fields alone once it is registered.
//
// A descriptor that has been served never changes while the agent serves. A metric that
// comes back with another type, semantics, units or instance domain is served under a
// second name, such as x_shape_4fc5b0ef, with a warning. Only what is registered before
// serving, or during [Registry.Starting], may differ from what an earlier run served.
func (r *Registry) Register(sources ...Source) error {
	declared, labelled := make([]*registry.Declaration, 0, len(sources)), false
	for _, s := range sources {
		if !isPointer(s) {
			return errors.New("pmda: a source is nil, or not a pointer")
		}
		d := &registry.Declaration{Key: s.callbackLock(), Lock: s.callbackLock()}
		if err := s.declare(declaration{d, r}); err != nil {
			return fmt.Errorf("pmda: %w", err)
		}
		declared, labelled = append(declared, d), labelled || slices.ContainsFunc(d.Sources, (*registry.Source).HasLabels)
	}
	if err := r.inner().Register(declared...); err != nil {
		return fmt.Errorf("pmda: %w", err)
	}
	if r.NamesChanged(); labelled {
		r.LabelsChanged()
	}
	return nil
}

// Unregister removes sources and tells running clients. It ignores those that
// are not registered, and does not wait for callbacks that are running, except
// briefly for the polls that it ends. A name that is registered again gets its old
// ids back.
//
// A removed metric leaves the listings. A client that asks for it by name or id
// is still given its descriptor, and no values, so a running pmlogger carries on.
// The same holds for a metric that an earlier run served and this one does not.
func (r *Registry) Unregister(sources ...Source) {
	for _, s := range sources {
		if !isPointer(s) {
			continue
		}
		if d := r.inner().Unregister(s.callbackLock()); d != nil {
			if r.NamesChanged(); d.OnClose != nil {
				d.OnClose()
			}
		}
	}
}

// LastDesc returns the descriptor that the metric called name has, or had when it
// was last served, in this run or an earlier one. A source that relays other programs'
// metrics can use it to convert values, and so keep their name. It finds nothing until
// an agent serves r.
func (r *Registry) LastDesc(name string) (desc pcp.Desc, found bool) { return r.inner().LastDesc(name) }

// Starting marks the registry as incomplete until done is called. Meanwhile
// pmcd is answered at once: values are [pcp.ErrAgain], and metrics that the last
// run had are described from its catalogue, which keeps a running pmlogger
// alive. Call it before serving; [Agent.Main] does so around its set-up function.
func (r *Registry) Starting() (done func()) {
	started := r.inner().Starting()
	return func() {
		started()
		r.NamesChanged()
		r.LabelsChanged()
	}
}

// Logger returns the logger of the agent that serves r, for sources that have
// something to say short of an error. Until there is one it is [slog.Default].
func (r *Registry) Logger() *slog.Logger { return r.inner().Logger() }

func (r *Registry) attach(s *settings, policy *guard.Policy) error {
	polling := poll.Agent{Log: policy.Log, LabelsChanged: r.LabelsChanged, Wait: policy.Timeout / 4}
	if s.override.ManualPolls != nil {
		polling.Manual, polling.Wait = true, policy.Timeout/2
		s.override.ManualPolls(r.inner().PollNow)
	}
	return r.inner().Attach(registry.Agent{
		Domain: s.Domain, StateDir: s.StateDir, Logger: s.Logger, Policy: policy, HideRemoved: s.override.HideRemoved,
		Polling: polling, AsRoot: s.asRoot,
	})
}

func (r *Registry) flush()  { r.inner().Flush() }
func (r *Registry) detach() { r.inner().Detach() }
