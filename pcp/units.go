package pcp

import (
	"fmt"
	"strings"
)

// Units says what a value measures, as powers of space, time and count, each
// with a scale. The zero value is a plain number. [Units.Per] builds rates, and
// [ParseUnits] everything else.
type Units uint32

// Counts and sizes.
const (
	Count Units = 1 << 20

	Bytes Units = 1 << 28
	KiB   Units = Bytes | 1<<16
	MiB   Units = Bytes | 2<<16
	GiB   Units = Bytes | 3<<16
	TiB   Units = Bytes | 4<<16
	PiB   Units = Bytes | 5<<16
	EiB   Units = Bytes | 6<<16
)

// Times.
const (
	Nanoseconds Units = 1<<24 | iota<<12
	Microseconds
	Milliseconds
	Seconds
	Minutes
	Hours
)

// Physical units. Clients show them from PCP 7.2 on, and ignore them before.
const (
	Celsius    Units = 1<<3 | 1
	Fahrenheit Units = 1<<3 | 2
	Kelvin     Units = 1<<3 | 3
	Volts      Units = 2<<3 | 1
	Millivolts Units = 2<<3 | 2
	Microvolts Units = 2<<3 | 3
	Amps       Units = 3<<3 | 1
	Milliamps  Units = 3<<3 | 2
	Microamps  Units = 3<<3 | 3
	Kilowatts  Units = 4<<3 | 1
	Watts      Units = 4<<3 | 2
	Milliwatts Units = 4<<3 | 3
	Microwatts Units = 4<<3 | 4
)

// A factor is one dimension of Units. For the physical one, the magnitude of
// power picks the quantity and only its sign is a power.
type factor struct{ power, scale int }

const (
	dimSpace = iota
	dimTime
	dimCount
	dimPhysical
	dimensions
)

// signed reads the two's complement field of the given width at shift.
func (u Units) signed(shift, width int) int { return int(int32(u<<(32-shift-width)) >> (32 - width)) }

func (u Units) factors() [dimensions]factor {
	return [dimensions]factor{
		dimSpace:    {u.signed(28, 4), int(u >> 16 & 15)},
		dimTime:     {u.signed(24, 4), int(u >> 12 & 15)},
		dimCount:    {u.signed(20, 4), u.signed(8, 4)},
		dimPhysical: {u.signed(3, 5), int(u & 7)},
	}
}

func packUnits(f [dimensions]factor) Units {
	var u Units
	for dim := range dimPhysical {
		if f[dim].power != 0 {
			u |= Units(f[dim].power&15)<<(28-4*dim) | Units(f[dim].scale&15)<<(16-4*dim)
		}
	}
	if p := f[dimPhysical]; p.power != 0 {
		u |= Units(p.power&31<<3 | p.scale&7)
	}
	return u
}

// Per returns u divided by d, as in MiB.Per(Seconds). Units hold one scale for
// each dimension, and one physical unit: where both have one, u's is kept. So
// Milliseconds.Per(Seconds) is a plain number, and the caller must convert.
func (u Units) Per(d Units) Units {
	f := u.factors()
	for dim, divisor := range d.factors() {
		switch {
		case f[dim].power == 0:
			f[dim] = factor{-divisor.power, divisor.scale}
		case dim != dimPhysical:
			f[dim].power -= divisor.power
		}
	}
	return packUnits(f)
}

var (
	spaceNames = []string{"byte", "Kbyte", "Mbyte", "Gbyte", "Tbyte", "Pbyte", "Ebyte", "Zbyte", "Ybyte"}
	timeNames  = []string{"nanosec", "microsec", "millisec", "sec", "min", "hour"}
)

// physicalUnits has each unit with its name in PCP, and its usual symbol.
var physicalUnits = [...]struct {
	units        Units
	name, symbol string
}{
	{Celsius, "temperature (C)", "°C"}, {Fahrenheit, "temperature (F)", "°F"}, {Kelvin, "temperature (K)", "K"},
	{Volts, "voltage (V)", "V"}, {Millivolts, "voltage (mV)", "mV"}, {Microvolts, "voltage (uV)", "µV"},
	{Amps, "current (A)", "A"}, {Milliamps, "current (mA)", "mA"}, {Microamps, "current (uA)", "µA"},
	{Kilowatts, "power (kW)", "kW"}, {Watts, "power (W)", "W"}, {Milliwatts, "power (mW)", "mW"}, {Microwatts, "power (uW)", "µW"},
}

// String spells u as PCP's tools do, such as "Mbyte / sec" or "power (W)", or "none".
func (u Units) String() string {
	var above, below []string
	factors := u.factors()
	for _, dim := range [...]int{dimPhysical, dimSpace, dimTime, dimCount} {
		switch f := factors[dim]; {
		case f.power > 0:
			above = append(above, f.spell(dim))
		case f.power < 0:
			below = append(below, factor{-f.power, f.scale}.spell(dim))
		}
	}
	if len(below) > 0 {
		above = append(append(above, "/"), below...)
	}
	if len(above) == 0 {
		return "none"
	}
	return strings.Join(above, " ")
}

func (f factor) spell(dim int) string {
	power := ""
	if f.power > 1 {
		power = fmt.Sprint("^", f.power)
	}
	switch {
	case dim == dimPhysical:
		for _, p := range physicalUnits {
			if p.units == Units(f.power<<3|f.scale) {
				return p.name
			}
		}
		return "?"
	case dim == dimSpace:
		return scaleName(spaceNames, "space", f.scale) + power
	case dim == dimTime:
		return scaleName(timeNames, "time", f.scale) + power
	case f.scale == 0:
		return "count" + power
	case f.scale == 1:
		// PCP puts the power last, and so spells the square as it does a hundred counts.
		return "count" + power + " x 10"
	}
	return fmt.Sprint("count x 10^", f.scale, power)
}

func scaleName(names []string, dimension string, scale int) string {
	if scale < len(names) {
		return names[scale]
	}
	return fmt.Sprint(dimension, "-", scale)
}
