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

// A body is a request's bytes, on their way from the wire to plain protobuf.
type body struct {
	data       []byte
	compressed bool

	current, spare *bytes.Buffer // data is in the first
	source         io.Reader
	room           *quota.Quota
	taken          int
}

var (
	buffers   = sync.Pool{New: func() any { return new(bytes.Buffer) }}
	unzippers = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

func newBody(room *quota.Quota) *body {
	return &body{room: room, current: buffers.Get().(*bytes.Buffer)}
}

func (b *body) free() {
	b.room.Release(quota.Amount{quota.Bytes: b.taken})
	for _, buffer := range []*bytes.Buffer{b.current, b.spare} {
		if buffer != nil {
			buffer.Reset()
			buffers.Put(buffer)
		}
	}
}

// read returns a refusal if it fails.
func (b *body) read(r request) error {
	if r.ContentLength > maxBody {
		return errTooLarge
	}
	b.source = r.Body
	if _, err := b.current.ReadFrom(b); err != nil {
		return err
	}
	b.data, b.compressed = b.current.Bytes(), r.compression() == "gzip"
	if r.encoding == grpcEncoding {
		if len(b.data) < grpcPrefix || int64(binary.BigEndian.Uint32(b.data[1:])) != int64(len(b.data)-grpcPrefix) {
			return errFrame
		}
		b.data, b.compressed = b.data[grpcPrefix:], b.data[0] != 0
	}
	return nil
}

// Read takes room for the body as it arrives, so that a sender which is merely slow holds little.
func (b *body) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	switch {
	case b.taken+n > maxBody:
		return 0, errTooLarge
	case b.room.Take(quota.Amount{quota.Bytes: n}) != nil:
		return 0, errBodies
	}
	switch b.taken += n; {
	case err == nil || errors.Is(err, io.EOF):
		return n, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, errSlow
	default:
		return n, refuse(http.StatusBadRequest, "the body cannot be read: %v", err)
	}
}

// transform replaces the data with what f makes of it.
func (b *body) transform(f func(out *bytes.Buffer) error) error {
	if b.spare == nil {
		b.spare = buffers.Get().(*bytes.Buffer)
	}
	b.spare.Reset()
	err := f(b.spare)
	b.data, b.current, b.spare = b.spare.Bytes(), b.spare, b.current
	return err
}

// decompress returns a refusal if it fails.
func (b *body) decompress() error {
	if !b.compressed {
		return nil
	}
	unzipper := unzippers.Get().(*gzip.Reader)
	defer unzippers.Put(unzipper)
	err := b.transform(func(out *bytes.Buffer) error {
		err := unzipper.Reset(bytes.NewReader(b.data))
		if err == nil {
			_, err = out.ReadFrom(io.LimitReader(unzipper, maxBody+1))
		}
		return err
	})
	switch {
	case err != nil:
		return refuse(http.StatusBadRequest, "the body is not gzip: %v", err)
	case len(b.data) > maxBody:
		return errTooLarge
	}
	return nil
}
