package upgrade

import (
	"fmt"

	"github.com/pmdago/pmda/pcp"
)

// A metricID is a PMID that is saved in its dotted form.
type metricID pcp.PMID

// An indomID is an instance domain's id that is saved in its dotted form.
type indomID pcp.InDomID

const (
	noPMID  = metricID(pcp.NullPMID)
	noInDom = indomID(pcp.NullInDom)
)

func (id metricID) String() string { return pcp.PMID(id).String() }
func (id indomID) String() string  { return pcp.InDomID(id).String() }

func (id metricID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }
func (id indomID) MarshalText() ([]byte, error)  { return []byte(id.String()), nil }

func (id *metricID) UnmarshalText(text []byte) error {
	var domain, cluster, item int
	_, _ = fmt.Sscanf(string(text), "%d.%d.%d", &domain, &cluster, &item)
	*id = metricID(pcp.NewPMID(domain, cluster, item))
	return readsBack(id, text)
}

func (id *indomID) UnmarshalText(text []byte) error {
	var domain, serial int
	*id = noInDom
	if _, err := fmt.Sscanf(string(text), "%d.%d", &domain, &serial); err == nil {
		*id = indomID(pcp.NewInDomID(domain, serial))
	}
	return readsBack(id, text)
}

// readsBack refuses a text that has parts missing or out of range, or anything after them.
func readsBack(id fmt.Stringer, text []byte) error {
	if id.String() != string(text) {
		return fmt.Errorf("%q is no id", text)
	}
	return nil
}
