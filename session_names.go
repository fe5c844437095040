package pmda

import (
	"context"
	"strings"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/ident"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// leavesAt returns the handler's leaves at or below name; there is at least one.
func (s *session) leavesAt(ctx context.Context, name string) ([]pcp.Leaf, error) {
	all, err := ask(ctx, s, guard.Metadata, s.handler.Leaves, name)
	if err != nil {
		return nil, err
	}
	leaves := make([]pcp.Leaf, 0, len(all))
	for _, leaf := range all {
		if ident.Within(leaf.Name, name) {
			leaves = append(leaves, leaf)
		}
	}
	if len(leaves) == 0 {
		return nil, pcp.ErrName
	}
	return leaves, nil
}

func (s *session) lookUp(ctx context.Context, names []string) (pdu.Message, error) {
	if len(names) != 1 {
		return nil, pcp.ErrNotImplemented // pmcd asks an agent for one at a time
	}
	leaves, err := s.leavesAt(ctx, names[0])
	if err != nil {
		return nil, err
	}
	if leaves[0].Name != names[0] {
		return nil, pcp.ErrNonLeaf
	}
	return &pdu.IDs{PMIDs: []pcp.PMID{leaves[0].PMID}}, nil
}

func (s *session) names(ctx context.Context, ids []pcp.PMID) (pdu.Message, error) {
	if len(ids) != 1 {
		return nil, pcp.ErrNotImplemented
	}
	names, err := ask(ctx, s, guard.Metadata, s.handler.Names, ids[0])
	if err == nil && len(names) == 0 {
		err = pcp.ErrPMID
	}
	return &pdu.Names{Names: names}, err
}

func (s *session) children(ctx context.Context, m *pdu.Children) (pdu.Message, error) {
	leaves, err := s.leavesAt(ctx, m.Name)
	if err != nil {
		return nil, err
	}
	reply, seen := &pdu.Names{}, map[string]bool{}
	for _, leaf := range leaves {
		child, _, subtree := strings.Cut(strings.TrimPrefix(leaf.Name[len(m.Name):], "."), ".")
		if child == "" || seen[child] {
			continue
		}
		seen[child] = true
		reply.Names = append(reply.Names, child)
		if m.WantStatus {
			reply.Subtree = append(reply.Subtree, subtree)
		}
	}
	return reply, nil
}

// traverse never fails. In PCP 7 an error for one of the agent's roots, which
// only pmcd knows, would fail a client's walk over all agents; and pmcd turns an
// empty answer for any other name into the right error.
func (s *session) traverse(ctx context.Context, name string) pdu.Message {
	leaves, _ := s.leavesAt(ctx, name)
	reply := &pdu.Names{Names: make([]string, len(leaves))}
	for i, leaf := range leaves {
		reply.Names[i] = leaf.Name
	}
	return reply
}
