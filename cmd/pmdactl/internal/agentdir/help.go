package agentdir

import (
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/inventory"
	"github.com/pmdago/pmda/pcp"
)

// A Topic is one entry of a help file.
type Topic struct {
	Key           string // a metric's name, or an instance domain's id
	OneLine, Long string
}

// Topics returns the help of an agent's metrics and instance domains, which it numbers for the given domain.
func Topics(inv *inventory.Inventory, domain int) (topics []Topic) {
	add := func(key, help string) {
		if oneLine, long, _ := strings.Cut(help, "\n"); help != "" {
			topics = append(topics, Topic{key, oneLine, long})
		}
	}
	for _, m := range inv.Metrics {
		add(m.Name, m.Help)
	}
	for _, d := range inv.InDoms {
		add(pcp.NewInDomID(domain, d.ID.Serial()).String(), d.Help)
	}
	return topics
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
