// Package transport connects an agent to pmcd: over the pipe that pmcd started
// it with, or over a socket on which the agent listens and pmcd dials.
//
// It knows nothing of the protocol. A [Listener] decides who may connect and
// leaves the handshake to its caller; a [Channel] moves bytes with as few
// system calls as possible.
package transport

import "strconv"

// A Kind is a type of connection.
type Kind int

// The kinds of connection that pmcd.conf can name.
const (
	Pipe Kind = iota
	Inet
	IPv6
	Unix
)

// String returns the kind's keyword in pmcd.conf.
func (k Kind) String() string {
	switch k {
	case Pipe:
		return "pipe"
	case Inet:
		return "inet"
	case IPv6:
		return "ipv6"
	case Unix:
		return "unix"
	}
	return "Kind(" + strconv.Itoa(int(k)) + ")"
}
