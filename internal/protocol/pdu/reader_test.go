package pdu

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestReaderSplitsAnyChunking(t *testing.T) {
	var want []PDU
	var stream []byte
	for i, c := range captures(t) {
		want = append(want, c.pdu)
		if i%200 == 0 {
			want = append(want, Append(nil, 0, &Text{Text: strings.Repeat("x", 20*i)}))
		}
	}
	for _, p := range want {
		stream = append(stream, p...)
	}
	for name, wrap := range map[string]func(io.Reader) io.Reader{
		"whole":         func(r io.Reader) io.Reader { return r },
		"one byte":      iotest.OneByteReader,
		"halves":        iotest.HalfReader,
		"EOF with data": iotest.DataErrReader,
	} {
		r := NewReader(wrap(bytes.NewReader(stream)), 1<<20)
		for i, p := range want {
			if got, err := r.Next(); err != nil || !bytes.Equal(got, p) {
				t.Fatalf("%s: PDU %d: got %.40x, %v", name, i, got, err)
			}
		}
		if _, err := r.Next(); !errors.Is(err, io.EOF) {
			t.Errorf("%s: at the end: %v", name, err)
		}
	}
}

func TestReaderErrors(t *testing.T) {
	whole := string(Append(nil, 0, &DescRequest{}))
	for stream, want := range map[string]string{
		whole[:2]:                "ends 2 bytes into",
		whole[:15]:               "ends 15 bytes into",
		"\x00\x00\x00\x0b":       "length of 11",
		"\xff\xff\xff\xff":       "length of 4294967295",
		"GET / HTTP/1.1\r\n\r\n": `"GET / HTTP/1.1`,
	} {
		_, err := NewReader(strings.NewReader(stream), 1<<20).Next()
		if !errors.Is(err, ErrMalformed) || errors.Is(err, io.EOF) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", stream, err, want)
		}
	}
	if _, err := NewReader(iotest.ErrReader(io.ErrClosedPipe), 100).Next(); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestReaderHoldsOnlyTheMemoryItNeeds(t *testing.T) {
	r := NewReader(strings.NewReader("\x3f\x00\x00\x00 a false length"), MaxResult)
	if _, err := r.Next(); err == nil || len(r.buf) != readerStartSize {
		t.Errorf("a false length: %v, with a buffer of %d", err, len(r.buf))
	}

	small := Append(nil, 0, &DescRequest{})
	large := Append(nil, 0, &Text{Text: strings.Repeat("x", 2*readerKeepSize)})
	r = NewReader(io.MultiReader(bytes.NewReader(large), bytes.NewReader(small), bytes.NewReader(small)), MaxResult)
	for range 3 {
		if _, err := r.Next(); err != nil {
			t.Fatal(err)
		}
	}
	if len(r.buf) != readerStartSize {
		t.Errorf("a buffer of %d outlives the large PDU", len(r.buf))
	}
}

func FuzzReader(f *testing.F) {
	f.Add(Append(Append(nil, 0, &Attr{Value: "odd"}), 1, &DescRequest{}))
	f.Add([]byte("stray output\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		r := NewReader(iotest.HalfReader(bytes.NewReader(stream)), 1<<16)
		for {
			p, err := r.Next()
			if err != nil {
				if errors.Is(err, io.EOF) != (len(stream) == 0) {
					t.Errorf("%v with %d bytes left", err, len(stream))
				}
				return
			}
			var ok bool
			if stream, ok = bytes.CutPrefix(stream, p); !ok || len(p) < HeaderSize {
				t.Fatalf("%x is not next in the stream", p)
			}
		}
	})
}
