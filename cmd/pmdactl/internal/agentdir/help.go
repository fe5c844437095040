package agentdir

import (
	"context"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// A Topic is one entry of a help file.
type Topic struct {
	Key           string // a metric's name, or an instance domain's id
	OneLine, Long string
}

// Topics asks an agent for the help of its metrics and their instance domains,
// which it numbers for the given domain.
func Topics(ctx context.Context, c *pmcd.Client, metrics []pmcd.Metric, domain int) ([]Topic, error) {
	var topics []Topic
	seen := map[pcp.Subject]bool{}
	add := func(key string, s pcp.Subject) error {
		if seen[s] {
			return nil
		}
		seen[s] = true
		oneLine, long, err := c.Help(ctx, s)
		if oneLine != "" || long != "" {
			topics = append(topics, Topic{key, oneLine, long})
		}
		return err
	}
	for _, m := range metrics {
		if m.Err != nil {
			continue
		}
		err := add(m.Name, pcp.Subject{Level: pcp.LevelMetric, PMID: m.Desc.PMID})
		if indom := m.Desc.InDom; err == nil && indom != pcp.NullInDom {
			err = add(pcp.NewInDomID(domain, indom.Serial()).String(), pcp.Subject{Level: pcp.LevelInDom, InDom: indom})
		}
		if err != nil {
			return nil, err
		}
	}
	return topics, nil
}

// maxHelpLine is the longest line that PCP's newhelp reads in one piece. The
// rest of a longer one would count as a line of its own, and could start an entry.
const maxHelpLine = 126

// formatHelp returns the source that newhelp compiles.
func formatHelp(topics []Topic) string {
	var b strings.Builder
	for _, t := range topics {
		writeWrapped(&b, "@ "+t.Key+" "+strings.Join(strings.Fields(t.OneLine), " "))
		if t.Long != t.OneLine {
			for line := range strings.Lines(t.Long) {
				writeWrapped(&b, asText(strings.TrimRight(line, "\r\n")))
			}
		}
		b.WriteByte('\n')
	}
	return b.String()
}

func writeWrapped(b *strings.Builder, line string) {
	for len(line) > maxHelpLine {
		cut := strings.LastIndexByte(line[:maxHelpLine], ' ')
		if cut < 2 {
			cut = maxHelpLine
		}
		b.WriteString(line[:cut] + "\n")
		line = asText(strings.TrimLeft(line[cut:], " "))
	}
	b.WriteString(line + "\n")
}

// asText keeps a line from being read as a comment or a new entry.
func asText(line string) string {
	if strings.HasPrefix(line, "#") || strings.HasPrefix(line, "@") {
		return " " + line
	}
	return line
}
