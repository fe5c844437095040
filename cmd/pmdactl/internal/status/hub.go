package status

import (
	"context"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/internal/protocol/publish"
)

// A Hub is what a hub says of itself and its services.
type Hub struct {
	Socket   string    `json:"socket"` // its path, or "error: " and why there is none
	Services []Service `json:"services"`
}

// A Service is one service of a hub.
type Service struct {
	Name      string              `json:"name"` // in full, such as "hub.shop"
	Up        bool                `json:"up"`
	User      int                 `json:"user"`
	PID       int                 `json:"pid"`
	Replicas  int                 `json:"replicas"`
	Metrics   int                 `json:"metrics"`
	Errors    int                 `json:"errors"`
	LastError string              `json:"last_error"`
	Recorded  install.RecordState `json:"recorded"`

	RejectedPoints int       `json:"rejected_points"`
	LastPush       time.Time `json:"last_push,omitzero"`
}

// controlPrefix returns ROOT.control if the agent has those names there.
// Further down, they could be a service's or a source's own.
func (q *querier) controlPrefix(names ...string) (prefix string, found bool) {
	for _, prefix := range q.prefixesOf(names[0], names[1:]...) {
		if _, below, _ := strings.Cut(prefix, "."); below == publish.Control {
			return prefix, true
		}
	}
	return "", false
}

// hub returns nil unless the agent is a hub that has started.
func (q *querier) hub(ctx context.Context) *Hub {
	control, isHub := q.controlPrefix("replicas", "socket")
	if !isHub {
		return nil
	}
	socket := q.rows(ctx, control, "socket")
	if len(socket) == 0 {
		return nil
	}
	hub := &Hub{Socket: socket[0].text("socket"), Services: []Service{}}
	for _, r := range q.rows(ctx, control, "replicas", "user", "pid", "metrics", "errors", "last_error", "rejected_points", "last_push") {
		count := func(column string) int { return int(r.number(column)) }
		s := Service{
			Name: strings.TrimSuffix(control, publish.Control) + r.instance, Up: count("replicas") > 0,
			User: count("user"), PID: count("pid"), Replicas: count("replicas"), Metrics: count("metrics"),
			Errors: count("errors"), LastError: r.text("last_error"), RejectedPoints: count("rejected_points"),
		}
		if seconds := r.number("last_push"); seconds > 0 {
			s.LastPush = time.UnixMilli(int64(1000 * seconds))
		}
		s.Recorded = q.recorded.State(s.Name)
		hub.Services = append(hub.Services, s)
	}
	return hub
}
