package decode

import (
	"bytes"
	"hash/maphash"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
)

// comments keeps those of a document, and parses them only if a metric needs describing.
type comments struct {
	text []byte // all so far, a line each

	// These are about the latest run of comments.
	start       int // in text
	open        bool
	hash        uint64
	firstSample []byte // the bare name on the line after it
	parsed      *preceding
}

// preceding holds the last comment of each kind in a run.
type preceding struct{ help, typ, pcp expo.Comment }

var commentSeed = maphash.MakeSeed()

func (c *comments) add(line []byte) {
	if !c.open {
		c.start, c.open, c.parsed = len(c.text), true, nil
	}
	c.text = append(append(c.text, line...), '\n')
}

func (c *comments) noteSample(name []byte) {
	if c.open {
		c.open, c.hash, c.firstSample = false, maphash.Bytes(commentSeed, c.text[c.start:]), append(c.firstSample[:0], name...)
	}
}

// before returns the comments before a sample with a bare name, and whether that is the first name after them.
func (c *comments) before(name []byte) (_ *preceding, first bool) {
	if c.parsed == nil {
		c.parsed = new(preceding)
		for line := range bytes.Lines(c.text[c.start:]) {
			switch comment := expo.ParseComment(line); comment.Keyword {
			case "HELP":
				c.parsed.help = comment
			case "TYPE":
				c.parsed.typ = comment
			case "PCP", "PCP5":
				c.parsed.pcp = comment
			}
		}
	}
	return c.parsed, bytes.Equal(name, c.firstSample)
}
