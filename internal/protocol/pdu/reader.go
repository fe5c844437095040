package pdu

import (
	"errors"
	"fmt"
	"io"
)

const (
	readerStartSize = 4 << 10
	readerKeepSize  = 1 << 20
)

// A Reader splits a stream into PDUs, in a buffer that it reuses.
type Reader struct {
	src        io.Reader
	limit      int
	buf        []byte
	start, end int // of the bytes read but not yet returned
}

// NewReader returns a Reader that refuses PDUs longer than limit. It may read
// ahead of the PDU that it returns.
func NewReader(src io.Reader, limit int) *Reader {
	return &Reader{src: src, limit: limit, buf: make([]byte, readerStartSize)}
}

// Next returns the next PDU, which is valid until the following call. The error
// is io.EOF only if the stream ends between PDUs.
func (r *Reader) Next() (PDU, error) {
	if r.start == r.end {
		if len(r.buf) > readerKeepSize && r.end < readerStartSize {
			r.buf = make([]byte, readerStartSize)
		}
		r.start, r.end = 0, 0
	}
	if err := r.fill(wordSize); err != nil {
		return nil, err
	}
	size := int64(be.Uint32(r.buf[r.start:]))
	if size < HeaderSize || size > int64(r.limit) {
		return nil, fmt.Errorf("%w: the bytes %q claim a length of %d, outside %d to %d",
			ErrMalformed, r.buf[r.start:min(r.end, r.start+32)], size, HeaderSize, r.limit)
	}
	if err := r.fill(int(size)); err != nil {
		return nil, err
	}
	p := r.buf[r.start : r.start+int(size)]
	r.start += len(p)
	return p, nil
}

// fill reads until n bytes are waiting. The buffer grows only as bytes arrive,
// so a false length reserves nothing.
func (r *Reader) fill(n int) error {
	for r.end-r.start < n {
		if r.end == len(r.buf) {
			waiting := r.buf[r.start:r.end]
			if r.start == 0 {
				r.buf = make([]byte, min(n, 4*len(r.buf)))
			}
			r.start, r.end = 0, copy(r.buf, waiting)
		}
		got, err := r.src.Read(r.buf[r.end:])
		r.end += got
		switch {
		case err == nil || r.end-r.start >= n:
		case errors.Is(err, io.EOF) && r.end > r.start:
			return fmt.Errorf("%w: the stream ends %d bytes into it: %w", ErrMalformed, r.end-r.start, io.ErrUnexpectedEOF)
		default:
			return err
		}
	}
	return nil
}
