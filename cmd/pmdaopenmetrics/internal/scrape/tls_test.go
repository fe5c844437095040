package scrape

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func selfSigned(name string) (cert, key string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	return encodePEM("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, public, private))),
		encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "hello")
		for _, cert := range r.TLS.PeerCertificates {
			fmt.Fprint(w, " "+cert.DNSNames[0])
		}
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := file(t, "\ufeff"+strings.ReplaceAll(encodePEM("CERTIFICATE", server.Certificate().Raw), "\n", "\r\n"))
	cert, key := selfSigned("first")
	scraper := func(settings config.TLS) *Scraper {
		source := web(server.URL)
		source.TLS = settings
		return New(source)
	}

	for settings, want := range map[config.TLS]string{
		{}:                                    "0 tls: failed to verify certificate",
		{CAFile: ca}:                          "200 hello",
		{CAFile: ca, ServerName: "wrong"}:     "0 tls: failed to verify certificate",
		{CAFile: file(t, key)}:                "0 CAFILE: ",
		{CAFile: ca, CertFile: file(t, cert)}: "0 CERTFILE and KEYFILE: ",
		{CAFile: ca, CertFile: file(t, cert), KeyFile: file(t, key)}: "200 hello first",
	} {
		if got := outcome(t, scraper(settings)); !strings.HasPrefix(got, want) {
			t.Errorf("%+v: got %q, want %q", settings, got, want)
		}
	}

	both := file(t, cert+key)
	renewed := scraper(config.TLS{CAFile: ca, CertFile: both})
	before := outcome(t, renewed)
	cert, key = selfSigned("the second")
	pcplab.Check(t, os.WriteFile(both, []byte(cert+key), 0o600))
	if after := outcome(t, renewed); before != "200 hello first" || after != "200 hello the second" {
		t.Errorf("got %q, and after renewal %q", before, after)
	}
}
