// Package bom removes the byte order mark that some editors put at the start of
// a file. It serves the packages that may not import golang.org/x/text;
// the commands use package textfile.
package bom

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
)

// Mark is the byte order mark in UTF-8.
const Mark = "\ufeff"

// Trim returns text without a leading byte order mark.
func Trim[T ~string | ~[]byte](text T) T {
	if len(text) >= len(Mark) && string(text[:len(Mark)]) == Mark {
		return text[len(Mark):]
	}
	return text
}

// Decode is like Trim for a whole file, which the mark may also declare to be UTF-16.
func Decode(data []byte) string {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	default:
		return string(Trim(data))
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units[1:]))
}
