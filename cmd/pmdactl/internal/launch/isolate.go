package launch

// Addresses are where a running agent listens, besides its channel to pmcd.
type Addresses struct {
	Network bool     // on some port or abstract socket
	Paths   []string // of unix sockets
}

// IsZero reports whether there are none.
func (a Addresses) IsZero() bool { return !a.Network && len(a.Paths) == 0 }
