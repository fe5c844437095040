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

	"github.com/pmdago/pmda/cmd/internal/textfile"
)

// DefaultExpire lets an SDK miss one of its exports, which are 60 s apart by default.
const DefaultExpire = 150 * time.Second

// minToken is the fewest characters in a token. A shorter one could be guessed.
const minToken = 16

// A Config is the door's part of the hub's command line.
type Config struct {
	Addr                         string // "" leaves the door shut
	TokenFile, CertFile, KeyFile string
	Expire                       time.Duration // 0 for DefaultExpire
}

// AddFlags defines the flags that set c.
func (c *Config) AddFlags(flags *flag.FlagSet) {
	flags.StringVar(&c.Addr, "otlp", "", "take OTLP/HTTP at this `address`, such as 127.0.0.1:4318")
	flags.StringVar(&c.TokenFile, "otlp-token-file", "", "admit OTLP from other hosts with the bearer token in this `file`")
	flags.StringVar(&c.CertFile, "otlp-cert", "", "take OTLP over TLS, with the PEM certificate in this `file`")
	flags.StringVar(&c.KeyFile, "otlp-key", "", "the `file` with the key of --otlp-cert, if that lacks it")
	flags.DurationVar(&c.Expire, "otlp-expire", DefaultExpire, "how long pushed values last")
}

// Load checks c and reads its files. It returns a nil Door if c has no address.
func (c Config) Load() (*Door, error) {
	if c.Addr == "" {
		if c.TokenFile+c.CertFile+c.KeyFile != "" {
			return nil, errors.New("a token or a certificate for OTLP needs --otlp")
		}
		return nil, nil //nolint:nilnil // A shut door is no error.
	}
	host, port, err := net.SplitHostPort(c.Addr)
	if n, _ := strconv.ParseUint(port, 10, 64); err != nil || n == 0 || n > 65535 {
		return nil, fmt.Errorf("--otlp %q is not a host and a port, such as 127.0.0.1:4318", c.Addr)
	}
	if ip, _ := netip.ParseAddr(host); c.TokenFile == "" && !ip.IsLoopback() && !strings.EqualFold(host, "localhost") {
		return nil, fmt.Errorf("--otlp %s is not on loopback, so it needs --otlp-token-file", c.Addr)
	}
	if c.Expire < 0 {
		return nil, fmt.Errorf("--otlp-expire %v is negative", c.Expire)
	}
	d := &Door{addr: c.Addr, expire: cmp.Or(c.Expire, DefaultExpire), userOf: socketOwner}
	d.access.hostname, _ = os.Hostname() // Without it, senders must use an address or localhost.
	if c.TokenFile != "" {
		if d.access.token, err = readToken(c.TokenFile); err != nil {
			return nil, fmt.Errorf("--otlp-token-file: %w", err)
		}
	}
	if c.CertFile+c.KeyFile != "" {
		if d.tls, err = readCertificate(c.CertFile, cmp.Or(c.KeyFile, c.CertFile)); err != nil {
			return nil, fmt.Errorf("--otlp-cert: %w", err)
		}
	}
	return d, nil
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
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}
