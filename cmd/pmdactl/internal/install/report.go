package install

import (
	"fmt"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
)

// report says what a run has done.
func (r *run) report() {
	switch {
	case r.Removal && r.To != nil:
		r.printf("Removed %s, and restored the agent that it had replaced.", r.Name)
	case r.Removal:
		r.printf("Removed %s.", r.Name)
	case r.Restarts:
		r.printf("Restarted %s.", r.Name)
	case r.From != nil:
		r.printf("Upgraded %s: domain %d, %s.", r.Name, r.To.Domain, r.To.Channel())
	default:
		r.printf("Installed %s: domain %d, %s.", r.Name, r.To.Domain, r.To.Channel())
	}
	if r.Removal && edit.Exists(r.rulesPath(r.Name)) {
		r.printf("%s stays, as archives need it.", r.rulesPath(r.Name))
	}
	switch {
	case r.pmcd == nil:
		r.printf("Only the files were changed. They take effect when pmcd next starts.")
	case !r.Removal:
		for _, fault := range r.fetched.faults[:min(3, len(r.fetched.faults))] {
			r.printf("Warning: %v", fault)
		}
		r.printf("Fetched %s of %s through pmcd. See them with: pminfo -f %s",
			counted(r.fetched.values, "value"), counted(r.fetched.metrics, "metric"), agentdir.Join(pmns.Tops(r.To.Leaves)))
	}
	r.printNotes()
}

func (r *run) notef(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *run) printNotes() {
	for _, note := range r.notes {
		r.printf("%s", note)
	}
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
