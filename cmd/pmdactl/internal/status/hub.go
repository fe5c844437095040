package status

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/pcp"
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

// hub returns nil unless the agent is a hub that has started.
func (q *querier) hub(ctx context.Context) *Hub {
	control, isHub := q.controlPrefix("replicas", "socket")
	if !isHub {
		return nil
	}
	columns := map[string]map[string]pcp.Value{}
	for _, column := range []string{"socket", "replicas", "user", "pid", "metrics", "errors", "last_error", "rejected_points", "last_push"} {
		columns[column] = q.Values(ctx, control+"."+column)
	}
	if len(columns["socket"]) == 0 {
		return nil
	}
	hub := &Hub{Socket: text(columns["socket"][""]), Services: []Service{}}
	for _, name := range slices.Sorted(maps.Keys(columns["replicas"])) {
		count := func(column string) int { return int(number(columns[column][name])) }
		s := Service{
			Name: strings.TrimSuffix(control, publish.Control) + name, Up: count("replicas") > 0,
			User: count("user"), PID: count("pid"), Replicas: count("replicas"), Metrics: count("metrics"),
			Errors: count("errors"), LastError: text(columns["last_error"][name]), RejectedPoints: count("rejected_points"),
		}
		if seconds := number(columns["last_push"][name]); seconds > 0 {
			s.LastPush = time.UnixMilli(int64(1000 * seconds))
		}
		s.Recorded = q.recorded.State(s.Name)
		hub.Services = append(hub.Services, s)
	}
	return hub
}
