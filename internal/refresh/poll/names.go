package poll

import (
	"fmt"
	"strings"

	"github.com/pmdago/pmda/internal/refresh/redact"
)

// hideSecrets notes the secrets of t, and takes them out of its name. That leaves the
// name empty if t has none, and no part of its address can be shown.
func (t *target[R]) hideSecrets() {
	t.secrets.Add(t.Secret)
	isHost := redact.IsHost(t.Addr)
	if t.Addr == "" || isHost && t.Name == t.Addr {
		return // The author has said that the address is a name.
	}
	var secret redact.Secrets
	secret.AddPossible(t.Secret) // It may be a part of a path or a host.
	public := secret.Scrub(t.secrets.AddAddress(t.Addr))
	switch t.unnamed = t.Name == "" || t.Name == t.Addr; {
	case t.unnamed && public == redact.Mask:
		t.Name = ""
	case t.unnamed:
		t.Name = public
	case !isHost:
		t.Name = strings.ReplaceAll(t.Name, t.Addr, public)
	}
}

// name gives each of fresh a name of its own. An unnamed target keeps the one that its
// address had, and gets a number if its address gives none that is free. The caller
// holds mu.
func (s *Set[R]) name(fresh []*target[R]) error {
	previous := map[string]*target[R]{}
	for _, t := range s.targets {
		if t.unnamed {
			previous[t.Addr] = t
		}
	}
	names, addresses := map[string]int{}, map[string]int{}
	var newcomers []int
	for i, t := range fresh {
		if t.unnamed {
			if first, taken := addresses[t.Addr]; taken {
				return fmt.Errorf("targets %d and %d have the same address; give each a name of its own", first+1, i+1)
			}
			addresses[t.Addr] = i
			old := previous[t.Addr]
			if old == nil {
				newcomers = append(newcomers, i)
				continue
			}
			t.Name, t.numbered = old.Name, old.numbered
		}
		if first, taken := names[t.Name]; taken {
			return fmt.Errorf("targets %d and %d are both called %q; give each a name of its own", first+1, i+1, t.Name)
		}
		names[t.Name] = i
	}
	for _, i := range newcomers {
		t := fresh[i]
		for _, taken := names[t.Name]; taken || t.Name == ""; _, taken = names[t.Name] {
			s.lastNumber++
			t.Name, t.numbered = fmt.Sprint("target-", s.lastNumber), true
		}
		names[t.Name] = i
	}
	return nil
}
