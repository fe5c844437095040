package check

import (
	"log/slog"

	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

// checkCollisions finds metrics that lost the id of their name's hash to another.
func (c *checker) checkCollisions() {
	holders := map[pcp.PMID]string{}
	hashed := map[pcp.PMID]bool{} // by one of the metric's names
	for _, m := range c.listed {
		id := withoutDomain(m.Desc.PMID)
		holders[id], hashed[id] = m.Name, hashed[id] || id == catalog.HashedID(m.Name)
	}
	pinned := c.pinned()
	for _, m := range c.metrics {
		id, slot := withoutDomain(m.Desc.PMID), catalog.HashedID(m.Name)
		if holder, taken := holders[slot]; taken && !hashed[id] && !pinned[id] && isRun(holders, slot, id) {
			c.find(ruleCollision, m.Name, "its name hashes to the id of %s; pin it with ID: pmda.FixedID(%d, %d)", holder, id.Cluster(), id.Item())
		}
	}
}

func withoutDomain(id pcp.PMID) pcp.PMID { return pcp.NewPMID(0, id.Cluster(), id.Item()) }

// isRun reports whether id is where a search for a free slot ends that began at slot.
func isRun(taken map[pcp.PMID]string, slot, id pcp.PMID) bool {
	for slot < id && taken[slot] != "" {
		slot++
	}
	return slot == id
}

// pinned returns the ids that the stopped agent's catalogue marks as fixed in
// its source, which the protocol cannot tell.
func (c *checker) pinned() map[pcp.PMID]bool {
	pinned := map[pcp.PMID]bool{}
	for _, m := range catalog.Open(statedir.New(c.StateDir, slog.New(slog.DiscardHandler)), c.domain).Awaited() {
		pinned[withoutDomain(m.Desc.PMID)] = m.Pinned
	}
	return pinned
}
