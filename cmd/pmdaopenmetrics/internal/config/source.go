package config

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
)

const maxFileSize = 1 << 20

// A Source is the settings of one source. Just one of URL, File and Script is set.
type Source struct {
	URL    *url.URL // http or https
	File   string
	Script string

	Header http.Header
	TLS    TLS
	Limits Limits
	Rules  Rules

	// Warnings are about lines that were ignored or taken only in part.
	Warnings []error
}

// TLS holds the settings for https. The files are in PEM format.
type TLS struct{ CAFile, CertFile, KeyFile, ServerName string }

// A warning is an error in a line that leaves the source usable.
type warning struct{ error }

func isWarning(err error) bool {
	_, is := errors.AsType[warning](err)
	return is
}

type unreadableError struct{ error }

// IsUnreadable reports whether err is for settings that could not be read, and so
// are worth loading again even if their file does not change.
func IsUnreadable(err error) bool {
	_, is := errors.AsType[unreadableError](err)
	return is
}

// Load reads the settings of a source. Its errors do not name e.Path.
func Load(e Entry, defaults Limits) (*Source, error) {
	s := &Source{Header: http.Header{}, Limits: defaults}
	path := e.settingsPath()
	if !e.Script {
		data, err := readSettings(path)
		if err != nil {
			return s, err
		}
		return s, s.parse(data, filepath.Dir(path))
	}
	if s.Script = e.Path; e.settings == (Stamp{}) || path == e.Path {
		return s, nil
	}
	if err := s.readScriptSettings(path); err != nil {
		return s, fmt.Errorf("%s: %w", filepath.Base(path), err)
	}
	return s, nil
}

var errTooLarge = errors.New("the file is larger than 1MiB")

func readSettings(path string) ([]byte, error) {
	data, err := textfile.Head(path, maxFileSize+1)
	switch {
	case err != nil:
		return nil, unreadableError{withoutPath(err)}
	case len(data) > maxFileSize:
		return nil, errTooLarge
	}
	return data, nil
}

// settingLines yields the lines that are neither blank nor comments, with their numbers.
func settingLines(data []byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for raw := range bytes.Lines(expo.LineFeeds(textfile.Decode(data))) {
			number++
			if line := string(expo.Trim(raw)); line != "" && line[0] != '#' && !yield(number, line) {
				return
			}
		}
	}
}

// parse reads a file of settings. Relative paths in it start from dir.
func (s *Source) parse(data []byte, dir string) error {
	for number, line := range settingLines(data) {
		if err := s.parseLine(line, dir); isWarning(err) {
			s.Warnings = append(s.Warnings, fmt.Errorf("line %d: %w", number, err))
		} else if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	switch {
	case !s.located():
		return errors.New("no line starts with http://, https:// or file://")
	case s.TLS.KeyFile != "" && s.TLS.CertFile == "":
		return errors.New("KEYFILE needs a CERTFILE")
	}
	return nil
}

func (s *Source) located() bool { return s.URL != nil || s.File != "" || s.Script != "" }

var trailingComment = regexp.MustCompile(`[\t\pZ]+#.*`)

func (s *Source) parseLine(line, dir string) error {
	if strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
		return errors.New("it has a control character")
	}
	keyword, value, _ := strings.Cut(line, ":")
	if keyword = strings.ToUpper(strings.TrimSpace(keyword)); keyword != "HEADER" { // Its value may be any text.
		line, value = trailingComment.ReplaceAllString(line, ""), trailingComment.ReplaceAllString(value, "")
	}
	value = strings.TrimSpace(value)
	var err error
	switch keyword {
	case "HTTP", "HTTPS", "FILE":
		return s.setURL(line)
	case "HEADER":
		err = s.addHeader(value)
	case "FILTER":
		err = s.Rules.addFilter(expo.UTF8(value))
	case "METADATA":
		err = s.Rules.addMetadata(expo.UTF8(value))
	case "ACCEPT":
		err = s.Rules.addAccept(expo.UTF8(value))
	case "TIMEOUT":
		if err = s.Limits.Timeout.Set(value); err == nil && s.Limits.Timeout == 0 {
			err = ErrZeroTimeout
		}
	case "MAXAGE":
		err = s.Limits.MaxAge.Set(value)
	case "MAXSIZE":
		err = s.Limits.MaxSize.Set(value)
	case "MAXSERIES":
		err = s.Limits.MaxSeries.Set(value)
	case "CAFILE":
		s.TLS.CAFile, err = resolve(dir, value)
	case "CERTFILE":
		s.TLS.CertFile, err = resolve(dir, value)
	case "KEYFILE":
		s.TLS.KeyFile, err = resolve(dir, value)
	case "SERVERNAME":
		s.TLS.ServerName = value
	default:
		return warning{errors.New("ignored: neither a URL nor a known keyword and a colon")}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", keyword, err)
	}
	return nil
}

func (s *Source) setURL(line string) error {
	if s.located() {
		return warning{errors.New("ignored: a source has only one URL")}
	}
	if scheme, path, _ := strings.Cut(line, "://"); strings.EqualFold(scheme, "file") {
		if s.File = path; !filepath.IsAbs(path) {
			return errors.New("a file URL needs an absolute path, as in file:///var/tmp/metrics")
		}
		return nil
	}
	// Without its escapes, part of a password would be taken for the host, which is public.
	const advice = "; in a user name or password, write / as %2F, ? as %3F, # as %23 and % as %25"
	u, err := url.Parse(line)
	switch {
	case err != nil || u.Hostname() == "":
		return errors.New("invalid URL" + advice)
	case strings.Contains(u.EscapedPath()+u.EscapedFragment(), "@"):
		return errors.New("the URL has @ after its host: write it as %40" + advice)
	}
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	s.URL = u
	return nil
}

var headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

func (s *Source) addHeader(line string) error {
	name, value, colon := strings.Cut(line, ":")
	name, value = strings.Join(strings.Fields(name), ""), strings.TrimSpace(value)
	if !colon || !headerName.MatchString(name) {
		return errors.New("want a name, a colon and a value")
	}
	s.Header.Set(name, value)
	return nil
}

func resolve(dir, path string) (string, error) {
	if path = strings.Trim(path, `"'`); path == "" {
		return "", errors.New("want the path of a file")
	}
	if filepath.IsAbs(path) {
		return path, nil
	}
	return filepath.Join(dir, path), nil
}
