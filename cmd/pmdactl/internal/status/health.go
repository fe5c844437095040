package status

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/publish"
)

// Health is what a fetch of an agent's metrics has shown.
type Health struct {
	// OK says that the agent is running, and gave values. Problem is why not.
	OK      bool   `json:"ok"`
	Problem string `json:"problem,omitempty"`

	Fetched      int     `json:"fetched"` // metrics
	Values       int     `json:"values"`
	FetchSeconds float64 `json:"fetch_seconds"`

	Failures   []Failure         `json:"failures,omitempty"`
	Collectors []about.Collector `json:"collectors,omitempty"` // those that have failed or been slow
	Down       []Target          `json:"down,omitempty"`

	// Log is the end of the agent's log, if it is not OK and no collector tells the cause.
	Log string `json:"log,omitempty"`
	// Hidden is why the collectors of an agent that has them could not be read.
	Hidden string `json:"hidden,omitempty"`
}

// A Failure is the metrics that gave one error.
type Failure struct {
	Error   string `json:"error"`
	Metrics int    `json:"metrics"`
	First   string `json:"first"`
}

// A Target is a poller's target, or a scraper's source.
type Target struct {
	Name     string              `json:"name"`
	Metric   string              `json:"metric"` // the one that says whether it is up
	Cause    string              `json:"cause"`
	Recorded install.RecordState `json:"recorded"`
}

// slow is the time from which a collector is named.
const slow = 100 * time.Millisecond

// The last names of the metrics that the library adds for a Poller, and for Registry.RegisterSelf.
var (
	pollerNames = []string{"up", "last_error", "failures", "age", "duration"}
	selfNames   = []string{
		"collector.calls", "collector.time", "collector.timeouts", "collector.panics", "collector.errors",
		"requests", "timeouts", "panics", "errors",
	}
)

func (q *querier) health(ctx context.Context, domain int) (*Health, error) {
	h := &Health{Problem: "is " + string(q.state)}
	if q.state != install.Running {
		return h, nil
	}
	// The connection comes first, as the agent times its collectors while it is open.
	diagnostics, err := dialDiagnostics(ctx, q.Client, domain)
	if err == nil {
		defer diagnostics.Close()
	}
	if err := q.fetch(ctx, h); err != nil {
		return h, err
	}
	h.Down = q.down(ctx)
	if err == nil {
		h.Collectors, err = diagnostics.Collectors(ctx)
	}
	if err != nil && !errors.Is(err, about.ErrForeign) {
		h.Hidden = err.Error()
	}
	h.Collectors = slices.DeleteFunc(h.Collectors, func(c about.Collector) bool {
		return c.Errors+c.Panics+c.Timeouts == 0 && c.SlowestSeconds < slow.Seconds()
	})
	slices.SortFunc(h.Collectors, func(a, b about.Collector) int { return strings.Compare(a.Name, b.Name) })
	if h.OK, h.Problem = h.Values > 0, ""; !h.OK {
		h.Problem = "gives no values"
	}
	return h, nil
}

// fetch fetches the metrics that the agent is there for, or some from all over its names if it has many.
// If those give no value and some were left out, it goes on to the others.
func (q *querier) fetch(ctx context.Context, h *Health) error {
	var p install.Probe
	names := q.mainNames()
	stride := (len(names) + install.MaxProbed - 1) / install.MaxProbed
	for first := 0; first < stride && p.Values == 0; first++ {
		var some []string
		for i := first; i < len(names); i += stride {
			some = append(some, names[i])
		}
		if _, err := q.Probe(ctx, some, &p); err != nil {
			h.Problem = "could not be asked"
			return err
		}
	}
	h.Fetched, h.Values, h.FetchSeconds = p.Metrics, p.Values, p.Took.Seconds()
	for _, m := range p.Faults {
		h.addFailure(m.Name, m.Err)
	}
	return nil
}

// mainNames leaves out the metrics about the agent itself and its pollers, which have
// values even when all else fails, unless there are no others.
func (q *querier) mainNames() []string {
	added := map[string]bool{}
	for _, lastNames := range [][]string{pollerNames, selfNames} {
		for _, prefix := range q.prefixesOf(lastNames...) {
			for _, last := range lastNames {
				added[prefix+"."+last] = true
			}
		}
	}
	if len(added) == len(q.names) {
		return q.names
	}
	return slices.DeleteFunc(slices.Clone(q.names), func(name string) bool { return added[name] })
}

func (h *Health) addFailure(metric string, err error) {
	if i := slices.IndexFunc(h.Failures, func(f Failure) bool { return f.Error == err.Error() }); i >= 0 {
		h.Failures[i].Metrics++
	} else {
		h.Failures = append(h.Failures, Failure{Error: err.Error(), Metrics: 1, First: metric})
	}
}

// down returns the pollers' targets and the scraper's sources that are down.
func (q *querier) down(ctx context.Context) (down []Target) {
	add := func(prefix, cause string, subtree func(target string) string) {
		up, causes := q.Values(ctx, prefix+".up"), q.Values(ctx, prefix+"."+cause)
		for _, name := range slices.Sorted(maps.Keys(up)) {
			if number(up[name]) == 0 {
				down = append(down, Target{name, prefix + ".up", text(causes[name]), q.recorded.State(subtree(name))})
			}
		}
	}
	for _, prefix := range q.prefixesOf(pollerNames...) {
		add(prefix, "last_error", func(string) string { return prefix + ".up" })
	}
	if control, isScraper := q.controlPrefix("up", "status", "status_code"); isScraper {
		add(control, "status", func(source string) string { return strings.TrimSuffix(control, publish.Control) + source })
	}
	return down
}

// WarnOfDown names the first few of an agent's targets or sources that are down, as far as pmcd can be asked.
func WarnOfDown(ctx context.Context, w io.Writer, site *install.Site, name string) {
	conn, agent, err := dialForAgent(ctx, site, name)
	if err != nil {
		return
	}
	defer conn.Close()
	q := &querier{PMCD: conn}
	_ = q.list(ctx, agent) // An agent that does not answer has no names.
	down := slices.DeleteFunc(q.down(ctx), func(t Target) bool { return t.Cause == "" })
	for _, t := range down[:min(len(down), 3)] {
		fmt.Fprintf(w, "Warning: %s is down: %s\n", view.OneLine(t.Name), view.OneLine(t.Cause))
	}
}
