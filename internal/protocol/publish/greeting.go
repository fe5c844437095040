// Package publish holds what a service and the hub must agree on: where the hub
// listens, how they greet each other, and how names are spelled.
//
// After the greeting the service is an agent and the hub is its pmcd, from the
// exchange of credentials on. docs/state.md describes the whole conversation.
package publish

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/pmdago/pmda/internal/host/pcpconf"
	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// Version is the latest version of the conversation. Each side must go on
// speaking all earlier ones, as services and the hub are upgraded separately.
const Version = 2

// SocketVariable is the environment variable that names the hub's socket.
const SocketVariable = "PMDA_HUB"

// Socket returns the path of the hub's socket, for whoever was given none.
// PCP's user can make its folder, which a reboot does not remove.
func Socket(conf *pcpconf.Config) string {
	return cmp.Or(os.Getenv(SocketVariable), filepath.Join(conf.Get("PCP_TMP_DIR"), "hub", "hub.socket"))
}

// ErrRefused is wrapped by the error of [Greet], with the hub's reason.
var ErrRefused = errors.New("the hub refuses")

// Greet is a service's side of the greeting.
func Greet(hub io.ReadWriter, hello pdu.Hello) (*pdu.Welcome, error) {
	hello.Version = Version
	// A hub that refuses at once may have hung up already, so its answer comes first.
	sendErr := send(hub, &hello)
	welcome, err := receive[*pdu.Welcome](hub)
	switch {
	case err != nil:
		return nil, fmt.Errorf("greeting the hub: %w", cmp.Or(sendErr, err))
	case welcome.Refusal != "":
		return nil, fmt.Errorf("%w: %s", ErrRefused, welcome.Refusal)
	case welcome.Version < 1 || welcome.Version > Version || welcome.Timeout <= 0:
		return nil, fmt.Errorf("%w: a welcome of version %d with the timeout %v", pdu.ErrMalformed, welcome.Version, welcome.Timeout)
	}
	return welcome, nil
}

// ReadHello begins the hub's side of the greeting, which [Welcome] or [Refuse] ends.
func ReadHello(service io.Reader) (*pdu.Hello, error) {
	hello, err := receive[*pdu.Hello](service)
	if err == nil && hello.Version == 0 {
		err = fmt.Errorf("%w: a greeting of version 0", pdu.ErrMalformed)
	}
	return hello, err
}

// Welcome admits a service, whose metrics will be below prefix and whose answers
// may take timeout.
func Welcome(service io.Writer, hello *pdu.Hello, prefix string, timeout time.Duration) error {
	return send(service, &pdu.Welcome{Version: min(hello.Version, Version), Prefix: prefix, Timeout: timeout})
}

// Refuse tells a service why it is not admitted, if it is still listening.
func Refuse(service io.Writer, reason error) {
	_ = send(service, &pdu.Welcome{Version: Version, Refusal: fmt.Sprintf("%.900v", reason)})
}

func send(w io.Writer, m pdu.Message) error {
	_, err := w.Write(pdu.Append(nil, 0, m))
	return err
}

// receive reads one message of a greeting, and not a byte more.
func receive[M pdu.Message](r io.Reader) (none M, err error) {
	const maxGreeting = 4 << 10
	p := make(pdu.PDU, pdu.HeaderSize)
	if _, err := io.ReadFull(r, p); err != nil {
		return none, err
	}
	size := binary.BigEndian.Uint32(p)
	if p.Type() != none.Type() || size < pdu.HeaderSize || size > maxGreeting {
		return none, fmt.Errorf("%w: the bytes %q do not begin a %v", pdu.ErrMalformed, []byte(p), none.Type())
	}
	p = append(p, make([]byte, size-pdu.HeaderSize)...)
	if _, err := io.ReadFull(r, p[pdu.HeaderSize:]); err != nil {
		return none, err
	}
	m, err := pdu.Decode(p)
	message, _ := m.(M)
	return message, err
}
