package expo

import (
	"fmt"
	"testing"
)

func TestPCPComments(t *testing.T) {
	for line, want := range map[string]string{
		"# PCP5 a.b 60.0.4 u64 60.1 counter Kbyte / sec":   "uint64 counter Kbyte / sec false <nil>",
		"# PCP5 a 0.0.0 string PM_INDOM_NULL discrete":     "string discrete none true <nil>",
		"# PCP a counter millisec":                         "float64 counter millisec false <nil>",
		"# PCP5 a 0.0.0 long PM_INDOM_NULL counter none":   "float64 counter none true " + errType.Error(),
		"# PCP5 a 0.0.0 32 PM_INDOM_NULL instant furlongs": "int32 instant none true " + errUnits.Error(),
		"# PCP5 a 0.0.0 string - counter none":             "string instant none false " + errCounter.Error(),
		"# PCP a":                                          "float64 instant none false " + errSemantics.Error(),
	} {
		d, err := ParsePCP(ParseComment([]byte(line)))
		if got := fmt.Sprint(d.Type, d.Sem, d.Units, d.Singular, err); got != want {
			t.Errorf("%s gives %s, want %s", line, got, want)
		}
	}
}
