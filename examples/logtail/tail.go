package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	maxLine  = 64 << 10 // a longer line arrives in pieces
	markSize = 256
)

// A tail splits one open file into lines as it grows.
type tail struct {
	file *os.File
	info os.FileInfo
	emit func(line string)

	offset   int64
	mark     []byte // the last bytes before offset; if they change, the file was truncated
	partial  []byte // a line whose end has yet to be written
	buf      []byte
	lastRead time.Time
}

func openTail(path string, emit func(string)) (*tail, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, err
	}
	return &tail{file: file, info: info, emit: emit, buf: make([]byte, 32<<10)}, nil
}

func (t *tail) skipToEnd() error {
	t.offset = t.info.Size()
	t.mark = make([]byte, min(t.offset, markSize))
	_, err := t.file.ReadAt(t.mark, t.offset-int64(len(t.mark)))
	return err
}

// read emits the lines that are complete, until it meets an error or io.EOF.
func (t *tail) read(now time.Time) error {
	for {
		n, err := t.file.ReadAt(t.buf, t.offset-int64(len(t.mark)))
		fresh, intact := bytes.CutPrefix(t.buf[:n], t.mark)
		if !intact && (n > 0 || errors.Is(err, io.EOF)) {
			t.flush()
			t.offset, t.mark = 0, nil
			continue
		}
		if len(fresh) > 0 {
			t.offset += int64(len(fresh))
			t.mark = append(t.mark[:0], t.buf[max(0, n-markSize):n]...)
			t.lastRead = now
			t.split(fresh)
		}
		if err != nil {
			return err
		}
	}
}

func (t *tail) split(text []byte) {
	for piece := range bytes.Lines(text) {
		t.partial = append(t.partial, piece...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			t.flush()
		} else if len(t.partial) > maxLine {
			cut := maxLine
			for cut > maxLine-utf8.UTFMax && !utf8.RuneStart(t.partial[cut]) {
				cut--
			}
			t.emit(string(t.partial[:cut]))
			t.partial = append(t.partial[:0], t.partial[cut:]...)
		}
	}
}

// flush emits the line under way, less its line break and any byte order mark.
func (t *tail) flush() {
	if len(t.partial) > 0 {
		line := strings.TrimSuffix(strings.TrimSuffix(string(t.partial), "\n"), "\r")
		t.emit(strings.TrimPrefix(line, "\uFEFF"))
		t.partial = t.partial[:0]
	}
}

// close emits what is left, a last line without a line break included. A nil tail is fine.
func (t *tail) close() {
	if t != nil {
		_ = t.read(t.lastRead) // whatever stops it, nothing more can be had
		t.flush()
		t.file.Close()
	}
}
