package pmns

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/pmdago/pmda/cmd/internal/textfile"
)

// Limits that stop a wrong file, or an #include loop, quickly.
const (
	maxBytes    = 16 << 20
	maxIncludes = 100
	maxMacro    = 256
)

// A token is a word or a brace, and where it stood.
type token struct {
	text, file string
	line       int
}

func (t token) errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", t.file, t.line, fmt.Errorf(format, args...))
}

// A preprocessor turns files into tokens. It knows comments, #define, #undef,
// #include, #ifdef, #ifndef, #else and #endif.
type preprocessor struct {
	includeDirs []string
	macros      map[string]string
	includes    int
	tokens      []token
}

// conditions holds, for each open #ifdef or #ifndef, whether its lines count.
type conditions []bool

func (c conditions) hold() bool { return len(c) == 0 || c[len(c)-1] }

var (
	spaceBraces = strings.NewReplacer("{", " { ", "}", " } ")
	unixLines   = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	comment     = regexp.MustCompile(`(?s)/\*.*?(\*/|$)`)
	directive   = regexp.MustCompile(`^(\w*)\s*((\w*).*)`) // its verb, the rest, and the first word of that
	word        = regexp.MustCompile(`\w+`)
)

func (p *preprocessor) file(path string, data []byte) error {
	if len(data) > maxBytes {
		return fmt.Errorf("%s: larger than %d MiB, so not a namespace file", path, maxBytes>>20)
	}
	var open conditions
	at, unclosed := token{file: path}, false
	text := comment.ReplaceAllStringFunc(unixLines.Replace(string(textfile.Decode(data))), func(c string) string {
		unclosed = !strings.HasSuffix(c[2:], "*/")
		return " " + strings.Repeat("\n", strings.Count(c, "\n"))
	})
	for line := range strings.Lines(text) {
		at.line++
		if strings.Contains(line, "\x00") {
			return at.errorf("a NUL byte; save the file as ASCII or UTF-8")
		}
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), "#"); ok {
			if err := p.directive(at, strings.TrimSpace(rest), &open); err != nil {
				return err
			}
		} else if open.hold() {
			for field := range strings.FieldsSeq(spaceBraces.Replace(p.expand(line))) {
				p.tokens = append(p.tokens, token{field, path, at.line})
			}
		}
	}
	switch {
	case unclosed:
		return at.errorf("a comment lacks its */")
	case len(open) > 0:
		return at.errorf("an #ifdef or #ifndef lacks its #endif")
	}
	return nil
}

func (p *preprocessor) directive(at token, text string, open *conditions) error {
	parts := directive.FindStringSubmatch(text)
	verb, rest, name := parts[1], parts[2], parts[3]
	switch verb {
	case "ifdef", "ifndef":
		_, defined := p.macros[name]
		*open = append(*open, open.hold() && defined == (verb == "ifdef"))
		return nil
	case "else", "endif":
		if len(*open) == 0 {
			return at.errorf("#%s without #ifdef or #ifndef", verb)
		}
		held := open.hold()
		*open = (*open)[:len(*open)-1]
		if verb == "else" {
			*open = append(*open, open.hold() && !held)
		}
		return nil
	}
	if !open.hold() {
		return nil
	}
	switch verb {
	case "define":
		value := p.expand(strings.Trim(rest[len(name):], " \t\"'"))
		if name == "" || len(value) > maxMacro {
			return at.errorf("#define needs a name, and a value of at most %d bytes", maxMacro)
		}
		p.macros[name] = value
	case "undef":
		delete(p.macros, name)
	case "include":
		return p.include(at, strings.Trim(rest, `"<>`))
	default:
		return at.errorf("unknown directive #%.80s; comments are written /* so */", text)
	}
	return nil
}

func (p *preprocessor) include(at token, name string) error {
	if p.includes++; p.includes > maxIncludes {
		return at.errorf("more than %d #include lines; does a file include itself?", maxIncludes)
	}
	for _, dir := range append([]string{filepath.Dir(at.file)}, p.includeDirs...) {
		path := name
		if !filepath.IsAbs(name) {
			path = filepath.Join(dir, name)
		}
		data, err := textfile.Head(path, maxBytes+1)
		if err == nil {
			return p.file(path, data)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return at.errorf("%w", err)
		}
	}
	if name == "stdpmid" {
		return nil
	}
	return at.errorf("cannot find the included file %q", name)
}

// expand replaces each word that is a macro.
func (p *preprocessor) expand(text string) string {
	if len(p.macros) == 0 {
		return text
	}
	return word.ReplaceAllStringFunc(text, func(name string) string {
		if value, ok := p.macros[name]; ok {
			return value
		}
		return name
	})
}
