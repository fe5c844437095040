package install

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
	"github.com/pmdago/pmda/internal/host/account"
	"github.com/pmdago/pmda/internal/protocol/publish"
)

// unboundServices returns a warning for each selected service of a hub whose name no --bind protects.
func (d *daemon) unboundServices(ctx context.Context, selection *recording.Selection) (warnings []string) {
	var seen []string
	for _, part := range selection.Parts {
		root, rest, _ := strings.Cut(part.Name, ".")
		service, _, _ := strings.Cut(rest, ".")
		control := root + "." + publish.Control
		if service == "" || service == publish.Control || slices.Contains(seen, service) || selection.Lacks(control+".replicas") {
			continue
		}
		seen = append(seen, service)
		if bound, _ := d.value(ctx, control+".bound", ""); slices.Contains(strings.Fields(bound.String()), service) {
			continue
		}
		owner, who := "USER", "The first local user who publishes or pushes that name will own it"
		if value, known := d.value(ctx, control+".user", service); known {
			if uid, _ := value.Float64(); uid < 0 {
				who = "Senders with the token own it, as they came first"
			} else {
				owner = strconv.Itoa(int(uid))
				if a, err := account.Lookup(owner); err == nil {
					owner = a.Name
				}
				who = fmt.Sprintf("The user %s owns it, having come first", owner)
			}
		}
		warnings = append(warnings, fmt.Sprintf("Warning: %s.%s is recorded, but is bound to no user. %s. To choose, install the hub with: --bind %[2]s=%[4]s", root, service, who, owner))
	}
	return warnings
}
