package pmcd

import (
	"fmt"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// codeOf returns the code in an ERROR, and 0 for any other PDU.
func codeOf(p pdu.PDU) pcp.Error {
	if p.Type() != pdu.TypeError {
		return 0
	}
	m, _ := pdu.Decode(p)
	if e, ok := m.(*pdu.Error); ok {
		return e.Code
	}
	return 0
}

// expect decodes an answer of type want, or returns the refusal that p holds.
func expect(p pdu.PDU, want pdu.Type) (pdu.Message, error) {
	if code := codeOf(p); code < 0 {
		return nil, code
	}
	if p.Type() != want {
		return nil, fmt.Errorf("%w: want %v, got %.200s", ErrOutOfStep, want, pdu.Describe(p))
	}
	return pdu.Decode(p)
}

func checkCount(request pdu.Message, result *pdu.Result) error {
	if fetch, ok := request.(*pdu.Fetch); ok && len(fetch.PMIDs) != len(result.Vectors) {
		return fmt.Errorf("%w: %d value sets for %d metrics", pdu.ErrMalformed, len(result.Vectors), len(fetch.PMIDs))
	}
	return nil
}

// mismatch is the error for a well-formed answer to some other question. pmcd
// does not notice those, and its clients misread them.
func mismatch(asked, got fmt.Stringer) error {
	return fmt.Errorf("%w: asked about %v, answered about %v", ErrOutOfStep, asked, got)
}
