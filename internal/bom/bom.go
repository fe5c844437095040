// Package bom removes the byte order mark that some editors put at the start of
// a UTF-8 file. It serves the packages that may not import golang.org/x/text;
// the commands use package textfile.
package bom

// Mark is the byte order mark in UTF-8.
const Mark = "\ufeff"

// Trim returns text without a leading byte order mark.
func Trim[T ~string | ~[]byte](text T) T {
	if len(text) >= len(Mark) && string(text[:len(Mark)]) == Mark {
		return text[len(Mark):]
	}
	return text
}
