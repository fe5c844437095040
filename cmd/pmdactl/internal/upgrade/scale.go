package upgrade

import (
	"fmt"
	"math/big"

	"github.com/pmdago/pmda/pcp"
)

// maxIntegerFactor bounds the factor by which a 64-bit integer is rescaled. It
// allows seconds to become nanoseconds and gibibytes bytes, and leaves 32 bits
// for the value itself.
const maxIntegerFactor = 1 << 31

// A dimension is the space, time or count part of [pcp.Units].
type dimension struct{ power, scale int }

// dimensions reads the 4-bit fields of u. The powers and the scale of counts are signed.
func dimensions(u pcp.Units) (space, time, count dimension) {
	signed := func(shift int) int { return int(int32(u<<(28-shift)) >> 28) }
	return dimension{signed(28), int(u >> 16 & 15)}, dimension{signed(24), int(u >> 12 & 15)}, dimension{signed(20), signed(8)}
}

// The masks of the powers, and of a physical unit such as volts.
const (
	powerBits    pcp.Units = 0xfff << 20
	physicalBits pcp.Units = 0xff
)

// The scales as rules spell them, and the nanoseconds in each scale of time.
var (
	spaceScales = []string{"BYTE", "KBYTE", "MBYTE", "GBYTE", "TBYTE", "PBYTE", "EBYTE"}
	timeScales  = []string{"NSEC", "USEC", "MSEC", "SEC", "MIN", "HOUR"}
	nanoseconds = []int64{1, 1e3, 1e6, 1e9, 60e9, 3600e9}
)

// fitsRule reports whether the rules of every PCP version can spell u.
func fitsRule(u pcp.Units) bool {
	space, time, count := dimensions(u)
	return u&physicalBits == 0 && space.scale < len(spaceScales) && time.scale < len(timeScales) && count.scale >= 0
}

// spellUnits returns u, which must fit a rule, as a rule's six fields.
func spellUnits(u pcp.Units) string {
	space, time, count := dimensions(u)
	name := func(d dimension, names []string) string {
		if d.power == 0 {
			return "0"
		}
		return names[d.scale]
	}
	return fmt.Sprintf("%d,%d,%d,%s,%s,%d", space.power, time.power, count.power, name(space, spaceScales), name(time, timeScales), count.scale)
}

// size returns u in bytes, nanoseconds and single counts.
func size(u pcp.Units) *big.Rat {
	space, time, count := dimensions(u)
	size := big.NewRat(1, 1)
	multiply := func(base int64, exponent int) {
		for range exponent {
			size.Mul(size, big.NewRat(base, 1))
		}
		for range -exponent {
			size.Mul(size, big.NewRat(1, base))
		}
	}
	multiply(1024, space.scale*space.power)
	multiply(nanoseconds[time.scale], time.power)
	multiply(10, count.scale*count.power)
	return size
}

// rescaleLoss says what pmlogrewrite would lose in giving values other units, or
// "" if nothing. It rescales in the recorded type, before it widens that.
func rescaleLoss(recordedType, fromUnits, toUnits string) string {
	if fromUnits == toUnits {
		return ""
	}
	from, fromErr := pcp.ParseUnits(fromUnits)
	to, toErr := pcp.ParseUnits(toUnits)
	switch {
	case fromErr != nil || toErr != nil || from&powerBits != to&powerBits:
		return "the units measure different things"
	case !fitsRule(from) || !fitsRule(to):
		return "pmlogrewrite cannot convert these units"
	}
	factor := new(big.Rat).Quo(size(from), size(to))
	rounded := "pmlogrewrite would round the recorded " + recordedType + " values"
	overflow := "pmlogrewrite rescales in the old type, so recorded " + recordedType + " values could overflow"
	if factor.Num().BitLen() > 62 || factor.Denom().BitLen() > 62 {
		return "pmlogrewrite cannot convert by so large a factor"
	}
	switch recordedType {
	case "float64":
		return ""
	case "float32":
		if _, exact := factor.Float32(); !exact || !isPowerOfTwo(factor.Num()) {
			return rounded
		}
		return ""
	case "int32", "uint32", "int64", "uint64":
		wide := recordedType == "int64" || recordedType == "uint64"
		if !factor.IsInt() {
			return rounded
		} else if !wide || factor.Num().Int64() > maxIntegerFactor {
			return overflow
		}
		return ""
	}
	return "only numbers can be rescaled"
}

func isPowerOfTwo(n *big.Int) bool { return int(n.TrailingZeroBits()) == n.BitLen()-1 }
