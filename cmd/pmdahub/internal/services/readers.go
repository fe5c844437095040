package services

import (
	"slices"

	"github.com/pmdago/pmda"
)

// Readers are the clients that have listed each service's names, since they were
// last told that those had changed. The ones under "" have listed all services.
//
// pmcd passes news of a change to all its clients, and pmlogger then looks up all that
// it logs. So there is news only if somebody holds what has changed. A client that
// cares reads it again, and so hears of the next change too.
type readers map[string][]*pmda.Client

// maxRead bounds the map, since clients may ask for services that do not exist.
const maxRead = 10_000

func (r readers) add(service string, client *pmda.Client) {
	if r[service] == nil && len(r) >= maxRead {
		service = ""
	}
	if !slices.Contains(r[service], client) {
		r[service] = append(slices.DeleteFunc(r[service], hasLeft), client)
	}
}

// remove reports whether any of a service's readers is still connected.
func (r readers) remove(service string) bool {
	all := slices.DeleteFunc(slices.Concat(r[service], r[""]), hasLeft)
	delete(r, service)
	delete(r, "")
	return len(all) > 0
}

func hasLeft(client *pmda.Client) bool {
	select {
	case <-client.Done():
		return true
	default:
		return false
	}
}

// namesChanged needs the table's lock.
func (s *service) namesChanged() {
	if s.table.readers.remove(s.name) || s.isRecorded() {
		s.table.opts.NamesChanged()
	}
}
