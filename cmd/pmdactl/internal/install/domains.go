package install

import (
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/pcp"
)

// registered returns the names in PCP's register of domains: the stdpmid.*
// files, and stdpmid, which is made from them. It is only advice, so what
// cannot be read is left out.
func (s *Site) registered() map[int]string {
	names := map[int]string{}
	for _, path := range filesWithPrefix(s.pmnsDir, "stdpmid") {
		text, _ := textfile.Read(path)
		for line := range strings.Lines(string(text)) {
			words := strings.Fields(strings.TrimPrefix(line, "#define"))
			if len(words) < 2 || strings.ContainsAny(words[0], "#*") {
				continue
			}
			if domain, err := strconv.Atoi(words[1]); err == nil {
				names[domain] = strings.ToLower(words[0])
			}
		}
	}
	return names
}

func filesWithPrefix(dir, prefix string) []string {
	var paths []string
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), prefix) {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths
}

// holders returns who has each domain that is registered or in use here.
// Without PCP, it is empty.
func (s *Site) holders() map[int]string {
	holders := s.registered()
	if ns, err := s.readNamespace(); err == nil {
		for _, l := range ns {
			holders[l.Domain] = l.Top()
		}
	}
	if conf, err := s.readConf(); err == nil {
		for _, e := range conf.Entries() {
			holders[e.Domain] = e.Name
		}
	}
	return holders
}

// FreeDomain returns a domain for the named agent that no other has here. The
// search starts from a hash of the name, so that agents which are written
// apart, and not installed yet, seldom get the same one.
func (s *Site) FreeDomain(name string) (int, error) {
	const count = pcp.MaxDomain - agentdir.FirstFreeDomain + 1
	holders := s.holders()
	for domain := agentdir.FirstFreeDomain; domain <= pcp.MaxDomain; domain++ {
		if strings.EqualFold(holders[domain], name) {
			return domain, nil
		}
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(name))
	for i := range count {
		if domain := agentdir.FirstFreeDomain + (int(hash.Sum32()%count)+i)%count; holders[domain] == "" {
			return domain, nil
		}
	}
	return 0, fmt.Errorf("every domain from %d to %d is taken; choose a lower one with --domain", agentdir.FirstFreeDomain, pcp.MaxDomain)
}

// Holder returns the name of the agent that has the domain here, or that PCP registers it for.
func (s *Site) Holder(domain int) string { return s.holders()[domain] }

// domainAdvice says how to get round a domain that is taken.
func (s *Site) domainAdvice(name string) string {
	if free, err := s.FreeDomain(name); err == nil {
		return fmt.Sprintf("Choose another, such as --domain %d", free)
	}
	return "Choose another with --domain"
}
