package pmcd

import (
	"context"
	"fmt"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// Lookup asks the peer for the id of a name.
func (c *Client) Lookup(ctx context.Context, name string) (pcp.PMID, error) {
	answer, err := ask[*pdu.IDs](ctx, c, &pdu.Names{Names: []string{name}}, pdu.TypeIDs)
	switch {
	case err != nil:
		return pcp.NullPMID, err
	case answer.Status < 0:
		return pcp.NullPMID, pcp.Error(answer.Status)
	case len(answer.PMIDs) != 1:
		return pcp.NullPMID, fmt.Errorf("%w: %d ids for one name", pdu.ErrMalformed, len(answer.PMIDs))
	case answer.PMIDs[0] == pcp.NullPMID:
		return pcp.NullPMID, pcp.ErrName
	}
	return answer.PMIDs[0], nil
}

// Names asks the peer for every name of an id.
func (c *Client) Names(ctx context.Context, id pcp.PMID) ([]string, error) {
	answer, err := c.names(ctx, &pdu.IDs{PMIDs: []pcp.PMID{id}})
	return answer.Names, err
}

// Traverse asks the peer for the full names of the metrics at or below name.
func (c *Client) Traverse(ctx context.Context, name string) ([]string, error) {
	answer, err := c.names(ctx, &pdu.Traverse{Name: name})
	return answer.Names, err
}

// Children asks the peer for the components directly below name, and for
// whether each is a subtree.
func (c *Client) Children(ctx context.Context, name string) (children []string, subtree []bool, err error) {
	answer, err := c.names(ctx, &pdu.Children{Name: name, WantStatus: true})
	if len(answer.Subtree) != len(answer.Names) {
		return nil, nil, fmt.Errorf("%w: children without the status that was asked for", pdu.ErrMalformed)
	}
	return answer.Names, answer.Subtree, err
}

func (c *Client) names(ctx context.Context, request pdu.Message) (pdu.Names, error) {
	answer, err := ask[*pdu.Names](ctx, c, request, pdu.TypeNames)
	switch {
	case err != nil:
		return pdu.Names{}, err
	case answer.Code < 0:
		return pdu.Names{}, answer.Code
	}
	return *answer, nil
}
