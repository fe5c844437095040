package decode

import (
	"errors"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/pcp"
)

// maxText limits the labels of a series, and a value of type string. PCP cannot hold more labels.
const maxText = 64 << 10

var (
	errLongLabels = errors.New("the labels are longer than 64KiB")
	errLongValue  = errors.New("the value is longer than 64KiB")
)

// parseValue returns the value in what follows the series on a line, as a number and as text.
func parseValue(typ pcp.Type, rest []byte) (number engine.Value, text []byte, err error) {
	if text, err = expo.Value(rest); err != nil {
		return 0, nil, err
	}
	switch typ {
	case pcp.TypeInt32, pcp.TypeUint32:
		n, err := expo.Integer(text, 32, typ == pcp.TypeInt32)
		return engine.Value(n), text, err
	case pcp.TypeInt64, pcp.TypeUint64:
		n, err := expo.Integer(text, 64, typ == pcp.TypeInt64)
		return engine.Value(n), text, err
	case pcp.TypeString:
		if len(text) > maxText {
			err = errLongValue
		}
		return 0, text, err
	default:
		f, err := expo.Float(text)
		return engine.ValueOf(f), text, err
	}
}
