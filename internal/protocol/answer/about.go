package answer

import (
	"context"
	"slices"

	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// describeSelf answers pmdactl's question about the agent.
func (a *Agent) describeSelf(ctx context.Context, m *pdu.TextRequest) (pdu.Message, error) {
	self := a.Self
	if amender, ok := a.Handler.(about.Amender); ok {
		amender.AmendAbout(&self)
	} else if a.Lists != nil {
		self.Roots, self.Dynamic = a.Lists.Roots()
	} else {
		// Nothing says that a handler's names are fixed. One that lists none has no roots.
		leaves, _ := a.leavesAt(ctx, "")
		self.Roots = childrenOf(leaves, &pdu.Children{}).Names
		slices.Sort(self.Roots)
		self.Dynamic = self.Roots
	}
	text, err := self.Encode()
	return &pdu.Text{Ident: m.Ident, Text: text}, err
}
