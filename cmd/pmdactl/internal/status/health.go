package status

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/pcp"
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

const (
	// maxFetched bounds what a health check costs an agent.
	maxFetched = 1000
	// slow is the time from which a collector is named.
	slow = 100 * time.Millisecond
)

// The last names of the metrics that the library adds for a Poller, and for Registry.RegisterSelf.
var (
	pollerNames = []string{"up", "last_error", "failures", "age", "duration"}
	selfNames   = []string{
		"collector.calls", "collector.time", "collector.timeouts", "collector.panics", "collector.errors",
		"requests", "timeouts", "panics", "errors",
	}
)

func (q *querier) health(ctx context.Context, agent install.Listed) *Health {
	h := &Health{Problem: "is " + string(agent.State)}
	if agent.State != install.Running {
		return h
	}
	// The connection comes first, as the agent times its collectors while it is open.
	inside, err := lookInside(ctx, q.client, agent.Domain)
	if err == nil {
		defer inside.Close()
	}
	q.fetch(ctx, h)
	h.Down = q.down(ctx)
	if err == nil {
		h.Collectors, err = inside.Collectors(ctx)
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
	return h
}

// fetch fetches the metrics that the agent is there for, or some from all over its names if it has many.
// If those give no value and some were left out, it goes on to the others.
func (q *querier) fetch(ctx context.Context, h *Health) {
	names := q.mainNames()
	stride := (len(names) + maxFetched - 1) / maxFetched
	for first := 0; first < stride && h.Values == 0 && q.err == nil; first++ {
		var some []string
		for i := first; i < len(names); i += stride {
			some = append(some, names[i])
		}
		q.note(h.fetch(ctx, q.client, some))
	}
}

// mainNames leaves out the metrics about the agent itself and its pollers, which have
// values even when all else fails, unless there are no others.
func (q *querier) mainNames() []string {
	added := map[string]bool{}
	for _, lastNames := range [][]string{pollerNames, selfNames} {
		for _, prefix := range q.prefixesOf(lastNames[0], lastNames[1:]...) {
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

func (h *Health) fetch(ctx context.Context, c *pmcd.Client, names []string) error {
	metrics, err := c.Describe(ctx, names)
	if err != nil {
		return err
	}
	h.Fetched += len(metrics)
	var described []string
	var ids []pcp.PMID
	for _, m := range metrics {
		if m.Err != nil {
			h.addFailure(m.Name, m.Err)
		} else if m.Desc.Type != pcp.TypeUnsupported {
			described, ids = append(described, m.Name), append(ids, m.Desc.PMID)
		}
	}
	began := time.Now()
	result, err := c.Fetch(ctx, ids...)
	if err != nil {
		return err
	}
	h.FetchSeconds += time.Since(began).Seconds()
	for i, v := range result.Vectors {
		if h.Values += len(v.Instances); v.Code < 0 {
			h.addFailure(described[i], v.Code)
		}
	}
	return nil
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
		for _, r := range q.rows(ctx, prefix, "up", cause) {
			if _, known := r.values["up"]; known && r.number("up") == 0 {
				down = append(down, Target{r.instance, prefix + ".up", r.text(cause), q.recorded.State(subtree(r.instance))})
			}
		}
	}
	for _, prefix := range q.prefixesOf(pollerNames[0], pollerNames[1:]...) {
		add(prefix, "last_error", func(string) string { return prefix + ".up" })
	}
	if control, isScraper := q.controlPrefix("up", "status", "status_code"); isScraper {
		add(control, "status", func(source string) string { return strings.TrimSuffix(control, publish.Control) + source })
	}
	return down
}
