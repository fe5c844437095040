package publish

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pmdago/pmda/internal/protocol/ident"
)

// MaxName is the most bytes in the name of a service, and in that of a replica.
const MaxName = 128

// Control is the name below which the hub serves its own metrics.
const Control = "control"

// ReplicaSeparator stands between a replica's name and that of its instance.
const ReplicaSeparator = "::"

// Component returns a service's name as it is spelled in the namespace: one
// component that begins with a letter.
func Component(name string) string {
	name = strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			return r
		}
		return '_'
	}, name)
	if name != "" && !ident.Valid(name) {
		return "service_" + name
	}
	return name
}

// Below returns the part of a metric's name that follows its service's.
func Below(service, metric string) string {
	if rest, ok := strings.CutPrefix(metric, Component(service)+"."); ok {
		return rest
	}
	return strings.TrimPrefix(metric, service+".")
}

// CheckNames says why a hub would not take a service's name or its replica's.
func CheckNames(service, replica string) error {
	switch {
	case service == "" || len(Component(service)) > MaxName:
		return fmt.Errorf("the name %.200q does not have 1 to %d bytes", service, MaxName)
	case service == Control:
		return fmt.Errorf("the name %q is reserved for the hub's own metrics", service)
	case len(replica) > MaxName:
		return fmt.Errorf("the replica's name has %d bytes, and the limit is %d", len(replica), MaxName)
	case strings.Contains(replica+":", ReplicaSeparator):
		return fmt.Errorf("the replica's name %q holds %q or ends in a colon", replica, ReplicaSeparator)
	case !utf8.ValidString(replica) || strings.ContainsFunc(replica, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }):
		return fmt.Errorf("the replica's name %q is not one printable word", replica)
	}
	return nil
}
