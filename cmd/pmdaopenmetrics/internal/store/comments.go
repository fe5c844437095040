package store

import (
	"bytes"
	"hash/maphash"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
)

// comments follows the latest run of comments in a document, and parses it
// only if a metric needs describing.
type comments struct {
	families expo.Families // of the whole document

	unparsed    [][]byte
	sum         uint64 // of the run's text
	firstSample []byte // the line after the run; nil while the run lasts
	last        preceding
}

// preceding holds the last comment of each kind in a run.
type preceding struct{ help, typ, pcp expo.Comment }

var commentSeed = maphash.MakeSeed()

func (c *comments) add(line []byte) {
	if c.firstSample != nil {
		*c = comments{families: c.families, unparsed: c.unparsed[:0]}
	}
	c.sum = 31*c.sum + maphash.Bytes(commentSeed, line)
	if c.unparsed = append(c.unparsed, line); len(c.unparsed) == 64 {
		c.parse()
	}
}

func (c *comments) noteSample(line []byte) {
	if c.firstSample == nil {
		c.firstSample = line
	}
}

func (c *comments) parse() {
	for _, line := range c.unparsed {
		switch comment := expo.ParseComment(line); comment.Keyword {
		case "HELP":
			c.last.help = comment
		case "TYPE":
			c.last.typ = comment
		case "PCP", "PCP5":
			c.last.pcp = comment
		}
	}
	c.unparsed = c.unparsed[:0]
}

// before returns the comments before a sample, and whether it has the first name after them.
func (c *comments) before(line []byte) (_ preceding, first bool) {
	c.parse()
	return c.last, bytes.Equal(expo.BareName(line), expo.BareName(c.firstSample))
}
