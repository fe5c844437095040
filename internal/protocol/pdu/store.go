package pdu

import "github.com/pmdago/pmda/pcp"

// NewStore returns the request to store samples.
func NewStore(samples []pcp.Sample) (*Result, error) {
	request := new(Result)
	var v *Vector
	for _, s := range samples {
		if v == nil || v.PMID != s.PMID {
			v = new(Vector)
			v.Reset(s.PMID, s.Value.Type())
			request.Vectors = append(request.Vectors, v)
		}
		if err := v.AddValue(s.Value); err != nil {
			return nil, err
		}
		v.Instances = append(v.Instances, s.Instance)
	}
	return request, nil
}
