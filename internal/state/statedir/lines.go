package statedir

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
)

// ErrCutShort describes a last line that lacks its newline.
var ErrCutShort = errors.New("the file is cut short")

// Lines reads a state file line by line, and collects what the parser finds
// wrong. It hides a byte order mark, CRLF line ends and blank lines.
type Lines struct {
	r    *bufio.Reader
	size int64

	text       []byte
	number     int
	start, end int64 // of the current line
	cut        bool

	readErr, newer, damage error
	badLines               int
}

// NewLines reads from r, which holds about size bytes.
func NewLines(r io.Reader, size int64) *Lines {
	return &Lines{r: bufio.NewReaderSize(r, int(min(size+1, 64<<10))), size: size}
}

// Next moves to the next line that is not blank, and reports whether there is one.
func (l *Lines) Next() bool {
	for {
		line := l.readLine()
		if len(line) == 0 || l.readErr != nil {
			return false
		}
		l.number++
		l.start, l.end = l.end, l.end+int64(len(line))
		if l.number == 1 {
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
		}
		line, whole := bytes.CutSuffix(line, []byte("\n"))
		l.text = TrimSpace(bytes.TrimSuffix(line, []byte("\r")))
		if len(l.text) > 0 {
			l.cut = !whole
			return true
		}
	}
}

func (l *Lines) readLine() []byte {
	line, err := l.r.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		var rest []byte
		line = bytes.Clone(line)
		rest, err = l.r.ReadBytes('\n')
		line = append(line, rest...)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		l.readErr = err
	}
	return line
}

// Text returns the current line without its indentation and line end. It is
// valid until Next.
func (l *Lines) Text() []byte { return l.text }

// Cut reports whether the current line lacks its newline.
func (l *Lines) Cut() bool { return l.cut }

// Offset returns where in the file the current line starts.
func (l *Lines) Offset() int64 { return l.start }

// Size returns the length of the file.
func (l *Lines) Size() int64 { return l.size }

// Bad records that the current line is damaged.
func (l *Lines) Bad(cause error) {
	if l.badLines++; l.damage == nil {
		l.damage = fmt.Errorf("line %d: %w", max(l.number, 1), cause)
	}
}

// Newer records that the file's version is beyond the latest that we know.
func (l *Lines) Newer(version, latest uint32) {
	l.newer = fmt.Errorf("the format is version %d, and the latest known is %d", version, latest)
}

// Header checks that the current line is "KIND VERSION", and reports whether to
// read on. A bad header is damage, but the lines after it may yet be sound.
func (l *Lines) Header(kind string, latest uint32) bool {
	f := Fields{Rest: l.text}
	word, version := f.Word(), f.Uint()
	switch {
	case string(word) != kind || version == 0:
		l.Bad(fmt.Errorf("want the header %q", fmt.Sprint(kind, " ", latest)))
	case version > latest:
		l.Newer(version, latest)
		return false
	}
	return true
}

// Records reads a whole file that has a header, and "end" as its last line. It calls
// parse for each line between them, with the first word and the remaining fields.
// parse reports whether it knows that word.
func (l *Lines) Records(kind string, latest uint32, parse func(word string, f *Fields) bool) {
	if l.Next() && !l.Header(kind, latest) {
		return
	}
	ended := false
	var f Fields
	for l.Next() {
		f = Fields{Rest: l.Text()}
		word := string(f.Word())
		switch ended = word == "end"; {
		case ended:
		case l.Cut():
			f.Fail(ErrCutShort)
		case !parse(word, &f):
			f.Fail(fmt.Errorf("unknown kind of line %.20q", word))
		}
		if err := f.End(); err != nil {
			l.Bad(err)
		}
	}
	if !ended {
		l.Bad(ErrCutShort)
	}
}

// Fields takes a line apart. After a failure every method returns zero.
type Fields struct {
	Rest []byte // what is left, from the start of the next field
	Err  error  // the first failure
}

// Word returns the text up to the next white space.
func (f *Fields) Word() []byte {
	n := 0
	for n < len(f.Rest) && !IsSpace(f.Rest[n]) {
		n++
	}
	word := f.Rest[:n]
	f.Rest = TrimSpace(f.Rest[n:])
	return word
}

// Uint returns the next field as a decimal number.
func (f *Fields) Uint() uint32 {
	var n uint64
	rest, end := f.Rest, 0
	for ; end < len(rest) && rest[end]-'0' <= 9 && n < 1<<32; end++ {
		n = n*10 + uint64(rest[end]-'0')
	}
	switch {
	case n >= 1<<32 || end < len(rest) && !IsSpace(rest[end]):
		f.Fail(fmt.Errorf("%.20q is not a 32-bit number", f.Word()))
		return 0
	case end == 0:
		f.Fail(errors.New("a number is missing"))
		return 0
	}
	f.Rest = TrimSpace(rest[end:])
	return uint32(n)
}

// Quoted returns the next field, which AppendQuoted wrote.
func (f *Fields) Quoted() string {
	if len(f.Rest) > 0 && f.Rest[0] == '"' {
		end := 1
		for ; end < len(f.Rest) && f.Rest[end] != '"'; end++ {
			if f.Rest[end] == '\\' {
				end++
			}
		}
		end = min(end+1, len(f.Rest))
		if s, err := strconv.Unquote(string(f.Rest[:end])); err == nil {
			f.Rest = TrimSpace(f.Rest[end:])
			return s
		}
	}
	f.Fail(errors.New("a quoted string is missing or malformed"))
	return ""
}

// Fail records err, unless there was a failure before.
func (f *Fields) Fail(err error) {
	if f.Rest = nil; f.Err == nil {
		f.Err = err
	}
}

// End returns the first failure, or an error if there are fields left.
func (f *Fields) End() error {
	if len(f.Rest) > 0 {
		f.Fail(fmt.Errorf("unexpected %.20q", f.Rest))
	}
	return f.Err
}

// AppendQuoted appends a space and s as a Go string literal, which can hold any bytes.
func AppendQuoted(b []byte, s string) []byte {
	b = append(b, ' ')
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return strconv.AppendQuote(b, s)
		}
	}
	return append(append(append(b, '"'), s...), '"') // several times faster
}

// IsSpace reports whether c is white space to C's isspace.
func IsSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }

// TrimSpace removes the leading bytes for which IsSpace holds.
func TrimSpace(b []byte) []byte {
	for len(b) > 0 && IsSpace(b[0]) {
		b = b[1:]
	}
	return b
}
