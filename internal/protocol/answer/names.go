package answer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// ErrIncomplete is what a handler wraps when it knows that a walk of its names
// would leave some out, and would rather have the client try again.
var ErrIncomplete = fmt.Errorf("not all names are known yet: %w", pcp.ErrAgain)

// leavesAt returns the handler's leaves at or below name; there is at least one.
func (a *Agent) leavesAt(ctx context.Context, name string) ([]pcp.Leaf, error) {
	all, err := ask(ctx, a, guard.Metadata, a.Handler.Leaves, name)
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

func (a *Agent) lookUp(ctx context.Context, names []string) (pdu.Message, error) {
	if len(names) != 1 {
		return nil, pcp.ErrNotImplemented // pmcd asks an agent for one name at a time.
	}
	leaves, err := a.leavesAt(ctx, names[0])
	if err != nil {
		return nil, err
	}
	if leaves[0].Name != names[0] {
		return nil, pcp.ErrNonLeaf
	}
	return &pdu.IDs{PMIDs: []pcp.PMID{leaves[0].PMID}}, nil
}

func (a *Agent) names(ctx context.Context, ids []pcp.PMID) (pdu.Message, error) {
	if len(ids) != 1 {
		return nil, pcp.ErrNotImplemented
	}
	names, err := ask(ctx, a, guard.Metadata, a.Handler.Names, ids[0])
	if err == nil && len(names) == 0 {
		err = pcp.ErrPMID
	}
	return &pdu.Names{Names: names}, err
}

func (a *Agent) children(ctx context.Context, m *pdu.Children) (pdu.Message, error) {
	leaves, err := a.leavesAt(ctx, m.Name)
	if err != nil {
		return nil, err
	}
	return childrenOf(leaves, m), nil
}

func childrenOf(leaves []pcp.Leaf, m *pdu.Children) *pdu.Names {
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
	return reply
}

// traverse gives an empty list in place of any error but [ErrIncomplete]. In PCP 7
// an error for one of the agent's roots, which only pmcd knows, fails a client's
// walk over all agents. For any other name, pmcd turns an empty list into the
// right error.
func (a *Agent) traverse(ctx context.Context, name string) (pdu.Message, error) {
	leaves, err := a.leavesAt(ctx, name)
	if errors.Is(err, ErrIncomplete) {
		return nil, err
	}
	if len(leaves) > 1 && leaves[0].Name == name {
		leaves = leaves[1:] // A removed metric has become a subtree, and is not listed.
	}
	reply := &pdu.Names{Names: make([]string, len(leaves))}
	for i, leaf := range leaves {
		reply.Names[i] = leaf.Name
	}
	return reply, nil
}
