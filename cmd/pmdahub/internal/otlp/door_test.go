package otlp

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// startDoor serves c on a loopback port, in front of a rig's table.
func startDoor(t *testing.T, c Config, userOf func(net.Conn) (int, error)) (r *rig, address string) {
	t.Helper()
	r = newRig(t, services.Access{})
	l := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	c.Addr = l.Addr().String()
	door := must(c.Load())
	door.userOf = userOf
	done := make(chan error)
	go func() { done <- door.serve(t.Context(), l, r.table, r.handler.log) }()
	t.Cleanup(func() { <-done })
	return r, c.Addr
}

func post(ctx context.Context, client *http.Client, url, authorization string) (status int, _ error) {
	req := must(http.NewRequestWithContext(ctx, http.MethodPost, url+metricsPath, strings.NewReader(request("", gauge("g", at(0, 1, 1))))))
	req.Header = http.Header{"Content-Type": {string(jsonEncoding)}, "Authorization": {authorization}}
	reply, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	return reply.StatusCode, reply.Body.Close()
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(0, os.WriteFile(path, []byte(text), 0o600))
	return path
}

const token = "0123456789abcdef"

func TestLoopbackSenderIsItsSocketsOwner(t *testing.T) {
	t.Parallel()
	r, address := startDoor(t, Config{}, socketOwner)
	if status := must(post(t.Context(), http.DefaultClient, "http://"+address, "")); status != http.StatusOK {
		t.Fatalf("the status is %d", status)
	}
	_, err := r.table.Join(services.Publisher{Name: "shop", User: services.User{UID: os.Getuid() + 1}}, nil)
	if !errors.Is(err, services.ErrOwned) || !strings.Contains(err.Error(), "by user id "+strconv.Itoa(os.Getuid())+",") {
		t.Errorf("another user gets %v", err)
	}
}

// A distant connection is on loopback, but says that it comes from another host.
type distant struct{ net.Conn }

func (distant) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1} }

func TestOtherHostsNeedTheToken(t *testing.T) {
	t.Parallel()
	// This server only lends its certificate, and a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	cert := lender.TLS.Certificates[0]
	both := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(cert.PrivateKey))}))
	asSaved := func(text string) string { return writeFile(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")) }
	fromAfar := func(conn net.Conn) (int, error) { return socketOwner(distant{conn}) }

	r, address := startDoor(t, Config{TokenFile: asSaved("\n " + token + " \n\n"), CertFile: asSaved(both)}, fromAfar)
	for authorization, want := range map[string]int{"": 401, "Bearer": 401, "Bearer " + token + "0": 401, "Basic " + token: 401, "bearer " + token: 200} {
		if got := must(post(t.Context(), lender.Client(), "https://"+address, authorization)); got != want {
			t.Errorf("%q gets %d, want %d", authorization, got, want)
		}
	}
	r.want("g", values{"0": 1})

	_, address = startDoor(t, Config{}, fromAfar)
	if got := must(post(t.Context(), http.DefaultClient, "http://"+address, "Bearer ")); got != 401 {
		t.Errorf("a door with no token answers %d", got)
	}
	_, address = startDoor(t, Config{TokenFile: writeFile(t, token)}, func(net.Conn) (int, error) { return 0, os.ErrNotExist })
	if got := must(post(t.Context(), http.DefaultClient, "http://"+address, "")); got != 403 {
		t.Errorf("a socket with no known owner gets %d", got)
	}
}

func TestConfig(t *testing.T) {
	t.Parallel()
	if door, err := (Config{}).Load(); door != nil || err != nil {
		t.Errorf("with no address, Load gives %v and %v", door, err)
	}
	const local = "127.0.0.1:4318"
	for c, want := range map[Config]string{
		{Addr: "4318"}:            "not a host and a port",
		{Addr: "localhost:http"}:  "not a host and a port",
		{Addr: ":4318"}:           "needs --otlp-token-file",
		{Addr: "192.0.2.1:4318"}:  "needs --otlp-token-file",
		{TokenFile: "token"}:      "needs --otlp",
		{Addr: local, Expire: -1}: "negative",
		{Addr: local, TokenFile: filepath.Join(t.TempDir(), "x")}:  "no such file",
		{Addr: local, TokenFile: writeFile(t, "short")}:            "at least 16",
		{Addr: local, TokenFile: writeFile(t, token+"\n"+token)}:   "one word",
		{Addr: local, KeyFile: "key"}:                              "needed with --otlp-key",
		{Addr: local, CertFile: writeFile(t, "not a certificate")}: "PEM",
	} {
		if _, err := c.Load(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %q", c, err, want)
		}
	}
}

func TestDoorWaitsForItsPort(t *testing.T) {
	t.Parallel()
	address := "127.0.0.1:" + strconv.Itoa(pcplab.Port(t))
	holder := must(new(net.ListenConfig).Listen(t.Context(), "tcp", address))
	log, logged := io.Pipe()
	r, done := newRig(t, services.Access{}), make(chan struct{})
	go func() {
		defer close(done)
		must(Config{Addr: address}.Load()).Serve(t.Context(), r.table, slog.New(slog.NewTextHandler(logged, nil)))
	}()
	t.Cleanup(func() { <-done })
	line := make([]byte, 1000)
	if n := must(log.Read(line)); !strings.Contains(string(line[:n]), "address already in use") {
		t.Errorf("the log has %q", line[:n])
	}
	must(0, errors.Join(log.Close(), holder.Close()))
	pcplab.Eventually(t, func() error {
		_, err := post(t.Context(), http.DefaultClient, "http://"+address, "")
		return err
	})
	r.want("g", values{"0": 1})
}

func TestLimitOnConnections(t *testing.T) {
	t.Parallel()
	l := newRig(t, services.Access{}).listener
	read := func(uid int) (*connection, error) {
		near, far := net.Pipe()
		far.Close()
		l.userOf = func(net.Conn) (int, error) { return uid, nil }
		conn := &connection{Conn: near, listener: l}
		_, err := conn.Read(make([]byte, 1))
		return conn, err
	}
	var last *connection
	for range maxConnections {
		last, _ = read(5)
	}
	if _, err := read(5); !errors.Is(err, errConnections) {
		t.Errorf("one too many gives %v", err)
	}
	_, otherUser := read(6)
	last.Close()
	if _, again := read(5); !errors.Is(otherUser, io.EOF) || !errors.Is(again, io.EOF) {
		t.Errorf("another user gets %v, and a connection in place of a closed one %v", otherUser, again)
	}
}
