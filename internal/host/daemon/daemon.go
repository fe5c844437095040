// Package daemon holds the conventions that PCP's agents follow as processes:
// their flags, debug options, log file and change of user.
package daemon

import "strings"

// Debug holds the debug options that mean something to a Go agent.
type Debug struct {
	PDU     bool // trace every PDU
	LibPMDA bool // say what the library does
	Any     bool // some option was given, known or not
}

// ParseDebug reads a comma-separated list of PCP's debug options. PCP has many
// and adds more, so those that mean nothing here are accepted.
func ParseDebug(list string) Debug {
	var d Debug
	for option := range strings.SplitSeq(list, ",") {
		option = strings.ToLower(strings.TrimSpace(option))
		d.PDU = d.PDU || option == "pdu" || option == "all"
		d.LibPMDA = d.LibPMDA || option == "libpmda" || option == "all"
		d.Any = d.Any || option != ""
	}
	return d
}
