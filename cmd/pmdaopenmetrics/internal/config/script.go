package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// scriptKeywords are those that mean something for a script.
var scriptKeywords = []string{"FILTER", "METADATA", "ACCEPT", "TIMEOUT", "MAXAGE", "MAXSIZE", "MAXSERIES"}

var errScriptsOwn = errors.New("ignored, as it seems to be the script's own file: it is not made of FILTER, METADATA, ACCEPT and limit lines")

// readScriptSettings reads NAME.conf, unless the script keeps settings of its own
// under that name. The Python agent leaves such files alone.
func (s *Source) readScriptSettings(path string) error {
	data, err := readSettings(path)
	switch {
	case errors.Is(err, errTooLarge), err == nil && isScriptsOwn(data):
		s.Warnings = append(s.Warnings, fmt.Errorf("%s: %w", filepath.Base(path), errScriptsOwn))
	case err == nil:
		return s.parse(data, filepath.Dir(path))
	default:
		return err
	}
	return nil
}

// isScriptsOwn reports whether a file has lines in another syntax, and no line
// that is clearly meant for the agent. A limit in lower case is not clear, as
// "timeout: 5" is YAML too.
func isScriptsOwn(data []byte) bool {
	otherSyntax := false
	for _, line := range settingLines(data) {
		written, _, _ := strings.Cut(line, ":")
		written = strings.TrimSpace(written)
		keyword := strings.ToUpper(written)
		if !slices.Contains(scriptKeywords, keyword) {
			otherSyntax = true
			continue
		}
		err := new(Source).parseLine(line, "")
		switch valid := err == nil || isWarning(err); {
		case valid && (written == keyword || keyword == "FILTER" || keyword == "METADATA"):
			return false
		case !valid && written != keyword:
			otherSyntax = true
		}
	}
	return otherSyntax
}
