package receiver

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/pmdago/pmda/internal/quota"
)

var (
	errTooLarge = refuse(http.StatusRequestEntityTooLarge, "the request has over %d MiB; send smaller batches", maxBody>>20)
	errBodies   = refuse(http.StatusTooManyRequests, "too many bytes of requests are in progress")
	errSlow     = refuse(http.StatusServiceUnavailable, "the request took over %v to arrive", bodyTimeout)
	errFrame    = refuse(http.StatusBadRequest, "the call does not have exactly one message")
)

// grpcPrefix is the size of what precedes a message: whether it is compressed, and its length.
const grpcPrefix = 5

// A body has the memory for a request's bytes, on their way from the wire to plain protobuf.
type body struct {
	sent, unzipped bytes.Buffer
	fromJSON       []byte
	unzipper       gzip.Reader
}

var bodies = sync.Pool{New: func() any { return new(body) }}

// A meter takes room for a body as it arrives, so that a sender which is merely slow holds little.
// Its errors are refusals.
type meter struct {
	source io.Reader
	room   *quota.Quota
	taken  int
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.source.Read(p)
	switch m.taken += n; {
	case m.taken > maxBody:
		return 0, errTooLarge
	case m.room.Take(quota.Amount{quota.Bytes: n}) != nil:
		return 0, errBodies
	case err == nil || errors.Is(err, io.EOF):
		return n, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, errSlow
	}
	return n, refuse(http.StatusBadRequest, "the body cannot be read: %v", err)
}

// plain returns what was sent, without gRPC's prefix and decompressed. Its error is a refusal.
func (b *body) plain(r request) ([]byte, error) {
	data, compressed := b.sent.Bytes(), r.compression() == "gzip"
	if r.encoding == grpcEncoding {
		if len(data) < grpcPrefix || int64(binary.BigEndian.Uint32(data[1:])) != int64(len(data)-grpcPrefix) {
			return nil, errFrame
		}
		data, compressed = data[grpcPrefix:], data[0] != 0
	}
	if !compressed {
		return data, nil
	}
	err := b.unzipper.Reset(bytes.NewReader(data))
	if b.unzipped.Reset(); err == nil {
		_, err = b.unzipped.ReadFrom(io.LimitReader(&b.unzipper, maxBody+1))
	}
	switch {
	case err != nil:
		return nil, refuse(http.StatusBadRequest, "the body is not gzip: %v", err)
	case b.unzipped.Len() > maxBody:
		return nil, errTooLarge
	}
	return b.unzipped.Bytes(), nil
}
