package instcache

import (
	"hash/maphash"

	"github.com/pmdago/pmda/internal/state/hashindex"
)

// A slot is a position in a table's entries.
type slot = hashindex.Slot

const none = hashindex.None

var hashSeed = maphash.MakeSeed()

func hashString(s string) uint32 { return uint32(maphash.String(hashSeed, s)) }
func hashID(id int32) uint32     { return uint32(maphash.Comparable(hashSeed, id)) }
