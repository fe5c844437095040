package status

import (
	"fmt"
	"io"
	"os/user"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
	"github.com/pmdago/pmda/internal/protocol/about"
)

// A page is tables and sentences. An empty line ends a table.
type page struct{ *tabwriter.Writer }

// row writes cells, which may hold any text of an agent's.
func (p page) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = view.OneLine(cell)
	}
	fmt.Fprintln(p, strings.Join(cells, "\t"))
}

// table starts a table, if it has rows.
func (p page) table(rows int, headings ...string) {
	if rows > 0 {
		p.row()
		p.row(headings...)
	}
}

func (p page) sayf(format string, args ...any) {
	p.row()
	p.row(fmt.Sprintf(format, args...))
}

// Print writes a table of the agents, and then what else is known of each.
func Print(w io.Writer, agents []Agent) error {
	p := page{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	p.row("NAME", "DOMAIN", "STATE", "METRICS", "RECORDED", "CHANNEL", "INSTALLED BY")
	for _, a := range agents {
		metrics, installer := "-", "-"
		if a.State == install.Running || a.State == install.Starting {
			metrics = strconv.Itoa(a.Metrics)
		}
		if a.Managed {
			installer = "pmdactl"
		}
		p.row(a.Name, strconv.Itoa(a.Domain), string(a.State), metrics, string(a.Recorded), a.Channel, installer)
	}
	for _, a := range agents {
		if a.Hub != nil {
			p.hub(a.Name, a.Hub)
		}
		if a.Health != nil {
			p.health(a, a.Health)
		}
		if a.Hint != "" {
			p.sayf("%s", a.Hint)
		}
	}
	return p.Flush()
}

func (p page) health(a Agent, h *Health) {
	if a.State == install.Running {
		p.sayf("%s gave %s for %s in %s.", a.Name, view.Plural(h.Values, "value"), view.Plural(h.Fetched, "metric"), seconds(h.FetchSeconds))
	}
	p.table(len(h.Failures), "FAILED", "SUCH AS", "CLIENTS GET")
	for _, f := range h.Failures {
		p.row(view.Plural(f.Metrics, "metric"), f.First, f.Error)
	}
	p.table(len(h.Collectors), "COLLECTOR", "STATE", "LAST", "SLOWEST", "ERRORS", "TIMEOUTS", "LAST ERROR")
	for _, c := range h.Collectors {
		cause := "-"
		if c.LastError != "" {
			cause = c.LastError + " (" + ago(c.LastErrorAt) + ")"
		}
		p.row(c.Name, collectorState(c), seconds(c.LastSeconds), seconds(c.SlowestSeconds), fmt.Sprint(c.Errors+c.Panics), fmt.Sprint(c.Timeouts), cause)
	}
	p.table(len(h.Down), "DOWN", "SEE", "RECORDED", "CAUSE")
	for _, t := range h.Down {
		p.row(t.Name, t.Metric, string(t.Recorded), t.Cause)
	}
	if h.Log != "" {
		fmt.Fprintf(p, "\n%s\n", view.EscapeLines(h.Log))
	}
	if h.Hidden != "" {
		p.sayf("Its collectors' errors and times are not shown: %s.", h.Hidden)
	}
}

func collectorState(c about.Collector) string {
	switch {
	case c.Stuck:
		return "stuck"
	case c.Failing:
		return "failing"
	case c.LastSeconds >= slow.Seconds():
		return "slow"
	}
	return "recovered"
}

func (p page) hub(name string, hub *Hub) {
	if fault, ok := strings.CutPrefix(hub.Socket, "error: "); ok {
		p.sayf("Services cannot reach %s: %s", name, fault)
	} else if len(hub.Services) == 0 {
		p.sayf("No service has published to %s yet.", hub.Socket)
	}
	p.table(len(hub.Services), "SERVICE", "STATE", "USER", "PID", "REPLICAS", "METRICS", "ERRORS", "REJECTED", "LAST PUSH", "RECORDED")
	var troubled []Service
	for _, s := range hub.Services {
		state, pid := "down", "-"
		if s.Up {
			state = "up"
		}
		if s.PID > 0 {
			pid = strconv.Itoa(s.PID)
		}
		p.row(s.Name, state, userName(s.User), pid, strconv.Itoa(s.Replicas), strconv.Itoa(s.Metrics), strconv.Itoa(s.Errors),
			strconv.Itoa(s.RejectedPoints), ago(s.LastPush), string(s.Recorded))
		if s.LastError != "" {
			troubled = append(troubled, s)
		}
	}
	p.table(len(troubled), "SERVICE", "LAST ERROR")
	for _, s := range troubled {
		p.row(s.Name, s.LastError)
	}
}

func userName(uid int) string {
	if uid < 0 {
		return "token"
	}
	if u, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return u.Username
	}
	return strconv.Itoa(uid)
}

func seconds(s float64) string {
	if s == 0 {
		return "-"
	}
	return view.Brief(time.Duration(s * float64(time.Second)))
}

func ago(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return time.Since(t).Round(time.Second).String() + " ago"
}
