package pmcd

import (
	"context"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// batchBytes keeps a request for many names within the limit of a pmcd whose -L has been lowered.
const batchBytes = 3 << 10

// Describe returns the metrics with those names, in order. It asks about many at
// once, which only a real pmcd allows, so c must come from [Dial].
func (c *Client) Describe(ctx context.Context, names []string) ([]Metric, error) {
	metrics := make([]Metric, 0, len(names))
	for len(names) > 0 {
		count := 0
		for size := 0; count < len(names) && size < batchBytes; count++ {
			size += len(names[count]) + 8
		}
		descs, err := c.describeBatch(ctx, names[:count])
		if err != nil && !IsRefusal(err) {
			return nil, err
		}
		for i, name := range names[:count] {
			m := Metric{Name: name}
			if len(descs) == count && descs[i].PMID != pcp.NullPMID {
				m.Desc = descs[i]
			} else if m.Desc, m.Err = c.Metric(ctx, name); IsDrop(m.Err) { // A batch does not say why a name failed.
				return nil, m.Err
			}
			metrics = append(metrics, m)
		}
		names = names[count:]
	}
	return metrics, nil
}

func (c *Client) describeBatch(ctx context.Context, names []string) ([]pcp.Desc, error) {
	ids, err := ask[*pdu.IDs](ctx, c, &pdu.Names{Names: names}, pdu.TypeIDs)
	if err != nil || ids.Status < 0 || len(ids.PMIDs) == 0 {
		return nil, err
	}
	answer, err := ask[*pdu.Descs](ctx, c, &pdu.DescsRequest{PMIDs: ids.PMIDs}, pdu.TypeDescs)
	if err != nil {
		return nil, err
	}
	return answer.Descs, nil
}
