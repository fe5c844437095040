package otlp

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"flag"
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

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/receiver"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// startServer serves c on a loopback port, in front of a rig's table.
func startServer(t *testing.T, c Config, userOf func(net.Conn) (int, error)) (r *rig, address string) {
	t.Helper()
	r = newRig(t, services.Options{})
	l := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	c.Addr = l.Addr().String()
	port := must(c.Load()).receiver
	port.UserOf, port.Consume, port.Log = userOf, r.store.Consume, ratelog.New(r.options.Logger)
	done := make(chan error)
	go func() { done <- port.Serve(t.Context(), l) }()
	t.Cleanup(func() { <-done })
	return r, c.Addr
}

const metricsPath = "/v1/metrics"

func post(ctx context.Context, client *http.Client, url, authorization string) (status int, _ error) {
	req := must(http.NewRequestWithContext(ctx, http.MethodPost, url+metricsPath, strings.NewReader(request("", gauge("g", since(never, 1))))))
	req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {authorization}}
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
	r, address := startServer(t, Config{}, receiver.SocketOwner)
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
	fromAfar := func(conn net.Conn) (int, error) { return receiver.SocketOwner(distant{conn}) }

	r, address := startServer(t, Config{TokenFile: asSaved("\n " + token + " \n\n"), CertFile: asSaved(both)}, fromAfar)
	for authorization, want := range map[string]int{"": 401, "Bearer": 401, "Bearer " + token + "0": 401, "Basic " + token: 401, "bearer " + token: 200} {
		if got := must(post(t.Context(), lender.Client(), "https://"+address, authorization)); got != want {
			t.Errorf("%q gets %d, want %d", authorization, got, want)
		}
	}
	r.want("g", values{"": 1})
	secure := credentials.NewTLS(lender.Client().Transport.(*http.Transport).TLSClientConfig)
	for authorization, want := range map[string]codes.Code{"Bearer wrong": codes.Unauthenticated, "Bearer " + token: codes.OK} {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", authorization)
		if _, err := export(ctx, dial(t, address, secure), request("", gauge("g", since(never, 2)))); status.Code(err) != want {
			t.Errorf("over gRPC, %q gets %v", authorization, err)
		}
	}
	r.want("g", values{"": 2})

	_, address = startServer(t, Config{}, fromAfar)
	if got := must(post(t.Context(), http.DefaultClient, "http://"+address, "Bearer ")); got != 401 {
		t.Errorf("a port with no token answers %d", got)
	}
	_, address = startServer(t, Config{TokenFile: writeFile(t, token)}, func(net.Conn) (int, error) { return 0, os.ErrNotExist })
	if got := must(post(t.Context(), http.DefaultClient, "http://"+address, "")); got != 403 {
		t.Errorf("a socket with no known owner gets %d", got)
	}
}

func TestConfig(t *testing.T) {
	t.Parallel()
	if server, err := new(Config).Load(); server != nil || err != nil {
		t.Errorf("with no address, Load gives %v and %v", server, err)
	}
	const local = "127.0.0.1:4318"
	for c, want := range map[*Config]string{
		{Addr: "4318"}:           "not a host and a port",
		{Addr: "localhost:http"}: "not a host and a port",
		{Addr: ":4318"}:          "needs --otlp-token-file",
		{Addr: "192.0.2.1:4318"}: "needs --otlp-token-file",
		{TokenFile: "token"}:     "needs --otlp",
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

func TestServerWaitsForItsPort(t *testing.T) {
	t.Parallel()
	address := "127.0.0.1:" + strconv.Itoa(pcplab.Port(t))
	holder := must(new(net.ListenConfig).Listen(t.Context(), "tcp", address))
	log, logged := io.Pipe()
	r := newRig(t, services.Options{StateDir: t.TempDir()})
	r.options.Logger = slog.New(slog.NewTextHandler(logged, nil))
	t.Cleanup(must((&Config{Addr: address}).Load()).Start(r.table, r.options))
	line := make([]byte, 1000)
	if n := must(log.Read(line)); !strings.Contains(string(line[:n]), "address already in use") {
		t.Errorf("the log has %q", line[:n])
	}
	must(0, errors.Join(log.Close(), holder.Close()))
	pcplab.Eventually(t, func() error {
		_, err := post(t.Context(), http.DefaultClient, "http://"+address, "")
		return err
	})
	r.want("g", values{"": 1})
}

func TestFlags(t *testing.T) {
	t.Parallel()
	for _, bad := range []string{"--otlp-expire=-1s", "--otlp-keep-gauges=control", "--otlp-attribute=k=run", "--otlp-attribute=shop:k=other", "--otlp-attribute=shop:=run"} {
		flags := flag.NewFlagSet("", flag.ContinueOnError)
		flags.SetOutput(io.Discard)
		if new(Config).AddFlags(flags); flags.Parse([]string{bad}) == nil {
			t.Errorf("%s is taken", bad)
		}
	}
}

func dial(t *testing.T, address string, security credentials.TransportCredentials) *grpc.ClientConn {
	t.Helper()
	conn := must(grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(security)))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func export(ctx context.Context, conn *grpc.ClientConn, text string, options ...grpc.CallOption) (*collectorpb.ExportMetricsPartialSuccess, error) {
	var message collectorpb.ExportMetricsServiceRequest
	must(0, proto.Unmarshal(asProtobuf(text), &message))
	reply, err := collectorpb.NewMetricsServiceClient(conn).Export(ctx, &message, options...)
	return reply.GetPartialSuccess(), err
}

func TestGRPC(t *testing.T) {
	t.Parallel()
	r, address := startServer(t, Config{}, receiver.SocketOwner)
	conn := dial(t, address, insecure.NewCredentials())
	body := request("", counter(delta, since(never, 1)), gauge("", since(never, 1)))
	for _, compression := range []string{"identity", gzip.Name} {
		if partial, err := export(t.Context(), conn, body, grpc.UseCompressor(compression)); err != nil || partial.GetRejectedDataPoints() != 1 {
			t.Errorf("with %s, the reply is %v (%v)", compression, partial, err)
		}
	}
	r.want("n", values{"": 2})

	defer must(r.table.Join(services.Publisher{Name: "web", User: services.User{UID: os.Getuid() + 1}}, nil)).Leave()
	for resource, want := range map[string]codes.Code{
		"service.name=web": codes.PermissionDenied, "service.name=control": codes.InvalidArgument, "k=" + strings.Repeat("v", 21<<20): codes.ResourceExhausted,
	} {
		if _, err := export(t.Context(), conn, request(resource, gauge("g", since(never, 1)))); status.Code(err) != want {
			t.Errorf("%.20s gets %v, want %v", resource, err, want)
		}
	}
	var empty collectorpb.ExportMetricsServiceRequest
	err := conn.Invoke(t.Context(), "/opentelemetry.proto.collector.trace.v1.TraceService/Export", &empty, &empty)
	if status.Code(err) != codes.Unimplemented || !strings.Contains(err.Error(), "takes only metrics, at /") {
		t.Errorf("traces get %v", err)
	}
	must(0, r.store.Close(filepath.Join(t.TempDir(), "totals")))
	if _, err := export(t.Context(), conn, body); status.Code(err) != codes.Unavailable {
		t.Errorf("a hub that is stopping answers %v", err)
	}
}
