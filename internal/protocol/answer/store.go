package answer

import (
	"context"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

func (a *Agent) store(ctx context.Context, vectors []*pdu.Vector) error {
	_, err := ask(ctx, a, guard.Store, a.decodeAndStore, vectors)
	return err
}

func (a *Agent) decodeAndStore(ctx context.Context, vectors []*pdu.Vector) (none struct{}, err error) {
	var all []pcp.Sample
	for _, v := range vectors {
		samples, err := a.storedSamples(ctx, v)
		if err != nil {
			return none, err
		}
		all = append(all, samples...)
	}
	return none, a.Handler.Store(ctx, all)
}

// storedSamples decodes values that pmcd has passed on unchecked.
func (a *Agent) storedSamples(ctx context.Context, v *pdu.Vector) ([]pcp.Sample, error) {
	desc, err := a.Handler.Desc(ctx, v.PMID)
	if err != nil {
		return nil, err
	}
	if len(v.Instances) == 0 {
		return nil, pcp.ErrBadStore
	}
	if pdu.HoldsEvents(desc.Type) {
		return v.Samples(pcp.TypeString) // This is a filter, from pmevent -x.
	}
	return v.Samples(desc.Type)
}
