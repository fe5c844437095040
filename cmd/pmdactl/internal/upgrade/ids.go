package upgrade

import (
	"fmt"
	"strconv"
	"strings"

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
	n, err := parseDotted(string(text), pcp.MaxDomain, pcp.MaxCluster, pcp.MaxItem)
	if err == nil {
		*id = metricID(pcp.NewPMID(n[0], n[1], n[2]))
	}
	return err
}

func (id *indomID) UnmarshalText(text []byte) error {
	if string(text) == noInDom.String() {
		*id = noInDom
		return nil
	}
	n, err := parseDotted(string(text), pcp.MaxDomain, pcp.MaxSerial)
	if err == nil {
		*id = indomID(pcp.NewInDomID(n[0], n[1]))
	}
	return err
}

// parseDotted reads one number for each limit.
func parseDotted(text string, limits ...int) ([]int, error) {
	parts := strings.Split(text, ".")
	numbers := make([]int, len(parts))
	for i, part := range parts {
		n, err := strconv.Atoi(part)
		if err != nil || len(parts) != len(limits) || n < 0 || n > limits[i] {
			return nil, fmt.Errorf("%q is no id", text)
		}
		numbers[i] = n
	}
	return numbers, nil
}
