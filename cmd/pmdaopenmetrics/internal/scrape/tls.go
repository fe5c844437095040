package scrape

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
)

func loadTLS(settings config.TLS) (*tls.Config, error) {
	c := &tls.Config{ServerName: settings.ServerName, MinVersion: tls.VersionTLS12}
	if settings.CAFile != "" {
		pem, err := readPEM(settings.CAFile)
		if err != nil {
			return nil, fmt.Errorf("CAFILE: %w", err)
		}
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("CAFILE: %s holds no certificate in PEM format", settings.CAFile)
		}
	}
	if settings.CertFile != "" {
		cert, err := readPEM(settings.CertFile)
		if err != nil {
			return nil, fmt.Errorf("CERTFILE: %w", err)
		}
		key, err := readPEM(cmp.Or(settings.KeyFile, settings.CertFile))
		if err != nil {
			return nil, fmt.Errorf("KEYFILE: %w", err)
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("CERTFILE and KEYFILE: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	return c, nil
}

func readPEM(path string) ([]byte, error) {
	var data bytes.Buffer
	err := readFile(path, func(r io.Reader) error {
		_, err := data.ReadFrom(io.LimitReader(r, 16<<20))
		return err
	})
	return expo.Trim(expo.LineFeeds(textfile.Decode(data.Bytes()))), err
}
