package otlp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/receiver"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/resource"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/store"
	"github.com/pmdago/pmda/internal/protocol/publish"
)

// minToken is the fewest characters in a token. A shorter one could be guessed.
const minToken = 16

// A Config is OTLP's part of the hub's command line.
type Config struct {
	Addr                         string // "" for no OTLP
	TokenFile, CertFile, KeyFile string

	options store.Options
}

// AddFlags defines the flags that set c.
func (c *Config) AddFlags(flags *flag.FlagSet) {
	c.options.Rules.Moved = map[resource.Attribute]resource.Class{}
	flags.StringVar(&c.Addr, "otlp", "", "take OTLP over HTTP and gRPC at this `address`, such as 127.0.0.1:4318")
	flags.StringVar(&c.TokenFile, "otlp-token-file", "", "admit OTLP from other hosts with the bearer token in this `file`")
	flags.StringVar(&c.CertFile, "otlp-cert", "", "take OTLP over TLS, with the PEM certificate in this `file`")
	flags.StringVar(&c.KeyFile, "otlp-key", "", "the `file` with the key of --otlp-cert, if that lacks it")
	flags.Func("otlp-expire", "the `time` after which a silent sender is gone, even once its interval is known (default 2m30s)", c.setLifetime)
	flags.Func("otlp-keep-gauges", "the `services` whose pushed gauges stay when their senders have gone", c.keepGauges)
	flags.Func("otlp-attribute", "give a resource's attribute the class subject, run, descriptive or dropped, as `SERVICE:KEY=CLASS`; repeatable", c.moveAttribute)
}

func (c *Config) setLifetime(text string) (err error) {
	if c.options.Lifetime, err = time.ParseDuration(text); err == nil && c.options.Lifetime < 0 {
		return errors.New("it is negative")
	}
	return err
}

func (c *Config) keepGauges(list string) error {
	for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if err := publish.CheckNames(name, ""); err != nil {
			return err
		}
		c.options.KeepGauges = append(c.options.KeepGauges, publish.Component(name))
	}
	return nil
}

func (c *Config) moveAttribute(text string) error {
	attribute, className, _ := strings.Cut(text, "=")
	colon := strings.LastIndexByte(attribute, ':')
	name, key := strings.TrimSpace(attribute[:max(colon, 0)]), strings.TrimSpace(attribute[colon+1:])
	class, known := resource.Classes[strings.TrimSpace(className)]
	if !known || name == "" || key == "" {
		return errors.New("it must be like shop:k8s.pod.name=subject, with the class subject, run, descriptive or dropped")
	}
	c.options.Rules.Moved[resource.Attribute{Service: publish.Component(name), Key: key}] = class
	return publish.CheckNames(name, "")
}

// Load checks c and reads its files. It returns a nil Server if c has no address.
func (c *Config) Load() (*Server, error) {
	if c.Addr == "" {
		if c.TokenFile+c.CertFile+c.KeyFile != "" {
			return nil, errors.New("a token or a certificate for OTLP needs --otlp")
		}
		return nil, nil //nolint:nilnil // A hub without OTLP is no error.
	}
	host, port, err := net.SplitHostPort(c.Addr)
	if n, _ := strconv.ParseUint(port, 10, 64); err != nil || n == 0 || n > 65535 {
		return nil, fmt.Errorf("--otlp %q is not a host and a port, such as 127.0.0.1:4318", c.Addr)
	}
	if ip, _ := netip.ParseAddr(host); c.TokenFile == "" && !ip.IsLoopback() && !strings.EqualFold(host, "localhost") {
		return nil, fmt.Errorf("--otlp %s is not on loopback, so it needs --otlp-token-file", c.Addr)
	}
	hostname, _ := os.Hostname() // Without it, senders must use an address or localhost.
	s := &Server{addr: c.Addr, options: c.options, receiver: receiver.Receiver{Hostname: hostname, UserOf: receiver.SocketOwner}}
	s.options.Rules.Hostname = hostname
	if c.TokenFile != "" {
		if s.receiver.Token, err = readToken(c.TokenFile); err != nil {
			return nil, fmt.Errorf("--otlp-token-file: %w", err)
		}
	}
	if c.CertFile+c.KeyFile != "" {
		if s.receiver.TLS, err = readCertificate(c.CertFile, cmp.Or(c.KeyFile, c.CertFile)); err != nil {
			return nil, fmt.Errorf("--otlp-cert: %w", err)
		}
	}
	return s, nil
}

func readToken(path string) (string, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(string(text))
	if len(token) < minToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold one word of at least %d ASCII characters", path, minToken)
	}
	return token, nil
}

func readCertificate(certFile, keyFile string) (*tls.Config, error) {
	if certFile == "" {
		return nil, errors.New("it is needed with --otlp-key")
	}
	cert, err := textfile.Read(certFile)
	if err != nil {
		return nil, err
	}
	key, err := textfile.Read(keyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", certFile, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}}, nil
}
