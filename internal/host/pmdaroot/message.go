package pmdaroot

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"github.com/pmdago/pmda/pcp"
)

// This framing is not that of PDUs: words are in host byte order, and nothing is padded.
var host = binary.NativeEndian

// The types of message. Each answer's type is one more than its request's.
const (
	typeGreeting = 0x9000
	typeHostname = 0x9001
	typePID      = 0x9003
	typeCgroup   = 0x9005
)

// What a greeting may offer.
const (
	featureHostname = 1 << iota
	featurePID
	featureCgroup
)

const (
	version    = 2
	headerSize = 16
	fixedSize  = headerSize + 8
	maxName    = 4095
)

// A message is a greeting, a request or an answer.
type message struct {
	kind   uint32
	status pcp.Error
	number int32 // a process id, or a greeting's features
	name   string
}

func (m message) encode() []byte {
	size := fixedSize + len(m.name)
	buf := make([]byte, 0, size)
	for _, word := range []uint32{m.kind, uint32(size), uint32(m.status), version, uint32(m.number), uint32(len(m.name))} {
		buf = host.AppendUint32(buf, word)
	}
	return append(buf, m.name...)
}

func readMessage(r io.Reader) (message, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return message{}, err
	}
	m := message{kind: host.Uint32(header[:]), status: pcp.Error(host.Uint32(header[8:]))}
	size := host.Uint32(header[4:])
	if got := host.Uint32(header[12:]); got != version {
		return message{}, fmt.Errorf("the peer speaks version %d, not %d", got, version)
	}
	if size < fixedSize || size > fixedSize+maxName+1 {
		return message{}, fmt.Errorf("a message claims a length of %d", size)
	}
	body := make([]byte, size-headerSize)
	if _, err := io.ReadFull(r, body); err != nil {
		return message{}, err
	}
	m.number = int32(host.Uint32(body))
	length, name := host.Uint32(body[4:]), body[8:]
	if length > uint32(len(name)) {
		return message{}, fmt.Errorf("a name of %d bytes overruns its message", length)
	}
	m.name, _, _ = strings.Cut(string(name[:length]), "\x00")
	return m, nil
}
