package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pmdago/pmda"
)

var (
	configFile   = flag.String("config", "", "the `file` that lists the servers")
	passwordFile = flag.String("password-file", "", "the `file` with the servers' password, which only root need be able to read")
	targets      []pmda.Target
)

func loadConfig(context.Context) error {
	config, err := readText(*configFile)
	password, passwordErr := readText(*passwordFile)
	if err := errors.Join(err, passwordErr); err != nil {
		return err
	}
	targets = nil
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(config), "\n") {
		words := strings.Fields(line)
		if comment := slices.IndexFunc(words, func(w string) bool { return w[0] == '#' }); comment >= 0 {
			words = words[:comment]
		}
		switch {
		case len(words) == 0:
		case len(words) == 2 && !strings.Contains(words[0], "://") && strings.Contains(words[1], "://"):
			targets = append(targets, pmda.Target{Name: words[0], Addr: words[1], Secret: strings.TrimSpace(password)})
		default: // The line is not quoted, as it may hold a password.
			return fmt.Errorf("%s:%d: want a name and a URL, as in: cache redis://127.0.0.1:6379", *configFile, i+1)
		}
	}
	if len(targets) == 0 {
		slog.Warn("no servers are configured", "config", *configFile)
	}
	return nil
}

func readText(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	data, err := os.ReadFile(path)
	text, _, decodeErr := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(text), errors.Join(err, decodeErr)
}
