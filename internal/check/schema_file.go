package check

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/pmdago/pmda/internal/state/atomicfile"
	"github.com/pmdago/pmda/pcp"
)

const (
	schemaVersion  = 1
	maxSchemaBytes = 64 << 20
)

// Save writes s as JSON with one metric a line, which keeps its diffs short. It
// refuses to replace a file that is no schema.
func (s *Schema) Save(path string) error {
	if len(s.Metrics) == 0 {
		return errors.New("the agent describes no metrics")
	}
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if _, err := LoadSchema(path); err != nil {
			return fmt.Errorf("%w; remove the file to have it replaced", err)
		}
	}
	return atomicfile.Write(path, 0o644, func(w io.Writer) error {
		_, err := w.Write(s.format())
		return err
	})
}

func (s *Schema) format() []byte {
	text := fmt.Appendf(nil, "{\n  \"version\": %d,\n  \"domain\": %d,\n  \"metrics\": [", s.Version, s.Domain)
	for i, m := range s.Metrics {
		if i > 0 {
			text = append(text, ',')
		}
		line, _ := json.Marshal(m) // strings always encode
		text = append(append(text, "\n    "...), line...)
	}
	return append(text, "\n  ]\n}\n"...)
}

// LoadSchema reads a file that Save wrote, and that someone may have edited.
func LoadSchema(path string) (*Schema, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxSchemaBytes+1))
	if err != nil {
		return nil, err
	}
	s, err := parseSchema(data)
	if err != nil {
		return nil, fmt.Errorf("%s is no usable schema: %w", path, err)
	}
	return s, nil
}

func parseSchema(data []byte) (*Schema, error) {
	switch {
	case len(data) > maxSchemaBytes:
		return nil, fmt.Errorf("it is larger than %d MiB", maxSchemaBytes>>20)
	case bytes.IndexByte(data, 0) >= 0:
		return nil, errors.New("it holds NUL bytes; save it as UTF-8")
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var s Schema
	err := json.Unmarshal(data, &s)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n")), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		err = fmt.Errorf("%q holds a JSON %s, which is no %v", wrong.Field, wrong.Value, wrong.Type.Kind())
	}
	switch {
	case s.Version > schemaVersion:
		return nil, fmt.Errorf("it has version %d, and this program reads up to %d; upgrade it", s.Version, schemaVersion)
	case err != nil:
		return nil, err
	case s.Version < 1:
		return nil, errors.New(`it has no "version"`)
	case s.Domain < 1 || s.Domain > pcp.MaxDomain:
		return nil, fmt.Errorf(`its "domain" is %d, outside 1 to %d`, s.Domain, pcp.MaxDomain)
	case len(s.Metrics) == 0:
		return nil, errors.New(`it has no "metrics"`)
	}
	return &s, s.normalize()
}

// normalize removes stray spaces, and requires every field and distinct names.
func (s *Schema) normalize() error {
	names := make(map[string]bool, len(s.Metrics))
	for i := range s.Metrics {
		m := &s.Metrics[i]
		for _, f := range m.fields() {
			if *f.value = strings.Join(strings.Fields(*f.value), " "); *f.value == "" {
				return fmt.Errorf("metric %d (%q) has no %q", i+1, m.Name, f.name)
			}
		}
		m.fillSemantics()
		if units, err := pcp.ParseUnits(m.Units); err == nil {
			m.Units = units.String() // Earlier releases wrote "°C" for "temperature (C)".
		}
		if names[m.Name] {
			return fmt.Errorf("it has %q twice", m.Name)
		}
		names[m.Name] = true
	}
	return nil
}
