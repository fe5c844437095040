package install

import (
	"context"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/pcp"
)

// A HubStatus is what a hub says of itself and its services.
type HubStatus struct {
	Socket   string          `json:"socket"` // its path, or "error: " and why there is none
	Services []ServiceStatus `json:"services"`
}

// A ServiceStatus is one service of a hub.
type ServiceStatus struct {
	Name      string `json:"name"` // in full, such as "hub.shop"
	Up        bool   `json:"up"`
	User      int    `json:"user"`
	PID       int    `json:"pid"`
	Replicas  int    `json:"replicas"`
	Metrics   int    `json:"metrics"`
	Errors    int    `json:"errors"`
	LastError string `json:"last_error"`
}

// hubStatus returns nil unless metrics are those of a hub that has started. A
// service's own names come after the hub's, and so cannot pass for them.
func (d *daemon) hubStatus(ctx context.Context, metrics []string) *HubStatus {
	const marker = "." + publish.Control + ".replicas"
	i := slices.IndexFunc(metrics, func(name string) bool { return strings.HasSuffix(name, marker) })
	if i < 0 {
		return nil
	}
	root := strings.TrimSuffix(metrics[i], marker)
	var inDom pcp.InDomID
	read := func(name string) map[int32]pcp.Value {
		values := map[int32]pcp.Value{}
		desc, err := d.Metric(ctx, root+"."+publish.Control+"."+name)
		if err != nil {
			return values
		}
		samples, _ := d.Samples(ctx, desc) // A metric that fails reads as zero.
		for _, s := range samples {
			values[s.Instance], inDom = s.Value, desc.InDom
		}
		return values
	}
	socket, isHub := read("socket")[pcp.NoInstance]
	if !isHub {
		return nil
	}
	hub := &HubStatus{Socket: socket.String(), Services: []ServiceStatus{}}
	user, pid, replicas, count, errs, last := read("user"), read("pid"), read("replicas"), read("metrics"), read("errors"), read("last_error")
	instances, _ := d.Instances(ctx, inDom) // There is no domain if there were no values.
	for _, instance := range instances {
		number := func(values map[int32]pcp.Value) int {
			n, _ := values[instance.ID].Float64()
			return int(n)
		}
		text, _ := pcp.As[string](last[instance.ID])
		hub.Services = append(hub.Services, ServiceStatus{
			Name: root + "." + instance.Name, Up: number(replicas) > 0, User: number(user), PID: number(pid),
			Replicas: number(replicas), Metrics: number(count), Errors: number(errs), LastError: text,
		})
	}
	slices.SortFunc(hub.Services, func(a, b ServiceStatus) int { return strings.Compare(a.Name, b.Name) })
	return hub
}
