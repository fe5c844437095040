package scrape

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var roomy = config.Limits{Timeout: config.Duration(pcplab.Timeout), MaxSize: 1 << 10}

func web(address string) *config.Source {
	return &config.Source{URL: must(url.Parse(address)), Header: http.Header{}, Limits: roomy}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	pcplab.Check(t, pcplab.WriteExecutable(path, content, 0o755))
	return path
}

func gzipped(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	fmt.Fprint(w, s)
	w.Close()
	return b.String()
}

// outcome returns "STATUS document" or "STATUS error".
func outcome(t *testing.T, s *Scraper) string {
	t.Helper()
	defer s.Close()
	var doc bytes.Buffer
	reply, err := s.Scrape(t.Context(), &doc)
	if err != nil {
		return fmt.Sprint(reply.Status, " ", err)
	}
	return fmt.Sprint(reply.Status, " ", doc.String())
}

func TestOutcomes(t *testing.T) {
	t.Parallel()
	reply := func(status int, body string, header ...string) *config.Source {
		return web(serve(t, func(w http.ResponseWriter, _ *http.Request) {
			if header != nil {
				w.Header().Set(header[0], header[1])
			}
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}))
	}
	script := func(content string) *config.Source { return &config.Source{Script: file(t, content), Limits: roomy} }
	fifo := filepath.Join(t.TempDir(), "fifo")
	pcplab.Check(t, syscall.Mkfifo(fifo, 0o644))
	full := strings.Repeat("x", 1<<10)
	const tooLarge = "the document is larger than 1KiB (MAXSIZE)"

	for source, want := range map[*config.Source]string{
		reply(200, full):                          "200 " + full,
		reply(200, full+"x"):                      "200 " + tooLarge,
		reply(204, ""):                            "204 ",
		reply(503, "up 1"):                        "503 HTTP status 503 Service Unavailable",
		reply(200, "up 1", "Content-Length", "9"): "200 the document was cut short",
		reply(200, gzipped("up 1"), "Content-Encoding", "gzip"):                  "200 up 1",
		reply(200, gzipped("up 1")[:15], "Content-Encoding", "gzip"):             "200 the document was cut short",
		reply(200, gzipped(full+full), "Content-Encoding", "gzip"):               "200 " + tooLarge,
		reply(200, strings.Repeat(gzipped(""), 100), "Content-Encoding", "gzip"): "200 " + tooLarge,
		reply(200, "up 1", "Content-Encoding", "UTF-8"):                          "200 up 1",
		reply(200, gzipped("\xff\xfeu\x00p\x00")):                                "200 up",
		reply(302, "", "Location", "/"):                                          "0 more than 10 redirects",

		{File: file(t, gzipped("up 1")), Limits: roomy}: "0 up 1",
		{File: fifo, Limits: roomy}:                     "0 " + fifo + " is not a regular file",

		script("#!/bin/sh\nprintf 'up 1'"):     "0 up 1",
		script("#!/bin/sh\necho up 1; exit 3"): "0 exit status 3",
		script("#!/bin/sh\nyes up 1"):          "0 " + tooLarge,
		script("echo up 1"):                    "0 it is executable, but #! is not at its very start",
		script("#!/bin/sh\r\necho up 1\r\n"):   "0 the interpreter on its #! line was not found; does the file have Windows line ends?",
	} {
		if got := outcome(t, New(source)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyAReplyThatEndsWithItsConnectionIsOpen(t *testing.T) {
	t.Parallel()
	for reply, want := range map[string]bool{
		"HTTP/1.0 200 OK\r\n\r\nup 1":                                                 true,
		"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nup 1":                            true,
		"HTTP/1.0 200 OK\r\n\r\n" + gzipped("up 1"):                                   false,
		"HTTP/1.0 200 OK\r\nContent-Length: 4\r\n\r\nup 1":                            false,
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nup 1\r\n0\r\n\r\n": false,
	} {
		s := New(web(serve(t, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			fmt.Fprint(conn, reply)
			conn.Close()
		})))
		if got, err := s.Scrape(t.Context(), io.Discard); err != nil || got.Open != want || got.Size != 4 {
			t.Errorf("%q gives %+v and %v", reply, got, err)
		}
	}
}

type slowWriter struct{}

func (slowWriter) Write(p []byte) (int, error) {
	time.Sleep(time.Minute)
	return len(p), nil
}

func TestSlowWriterDoesNotTimeOut(t *testing.T) {
	source := &config.Source{File: file(t, strings.Repeat("x", 50_000)), Limits: config.DefaultLimits()}
	synctest.Test(t, func(t *testing.T) {
		if reply, err := New(source).Scrape(t.Context(), slowWriter{}); err != nil || reply.Size != 50_000 || reply.Writing < 2*time.Minute {
			t.Errorf("got %+v and %v", reply, err)
		}
	})
}

func TestTricklingServerTimesOut(t *testing.T) {
	t.Parallel()
	source := web(serve(t, func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			fmt.Fprint(w, "#")
			w.(http.Flusher).Flush()
			time.Sleep(10 * time.Millisecond)
		}
	}))
	source.Limits.Timeout = config.Duration(100 * time.Millisecond)
	if got := outcome(t, New(source)); !strings.HasSuffix(got, " timed out after 100ms (TIMEOUT)") {
		t.Errorf("got %q", got)
	}
}

func TestHungScriptIsKilledWithItsChildren(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{"wait", "exit 0", "exec >&-; wait"} {
		// The child holds this pipe open for as long as it lives.
		fifo := filepath.Join(t.TempDir(), "fifo")
		pcplab.Check(t, syscall.Mkfifo(fifo, 0o644))
		source := &config.Source{Script: file(t, "#!/bin/sh\nsleep 600 3>"+fifo+" &\n"+ending), Limits: roomy}
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() {
			_, err := New(source).Scrape(ctx, new(bytes.Buffer))
			done <- err
		}()
		child := must(os.Open(fifo))
		cancel()
		if err := <-done; fmt.Sprint(err) != context.Canceled.Error() {
			t.Errorf("%s: the scrape ended with %v", ending, err)
		}
		pcplab.Check(t, child.SetReadDeadline(time.Now().Add(pcplab.Timeout)))
		if _, err := child.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("%s: the child lives on: %v", ending, err)
		}
		child.Close()
	}
}

func TestErrorsHoldNoCredentials(t *testing.T) {
	t.Parallel()
	echo := func(format string) string {
		return serve(t, func(w http.ResponseWriter, r *http.Request) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			fmt.Fprintf(conn, format, r.URL.RequestURI()+r.Header.Get("X-Key"))
			conn.Close()
		})
	}
	for address, cause := range map[string]string{
		fmt.Sprint("http://127.0.0.1:", pcplab.Port(t)): "connection refused",
		echo("%s\r\n\r\n"):                                  "malformed HTTP response",
		echo("HTTP/1.1 401 %s\r\n\r\n"):                     "HTTP status 401",
		echo("HTTP/1.1 200 OK\r\n%s\r\n\r\n"):               "malformed MIME header",
		echo("HTTP/1.1 302 Found\r\nLocation: :%s\r\n\r\n"): "failed to parse Location",
	} {
		source := web(strings.Replace(address, "//", "//PIN1:PIN2@", 1) + "/PIN0/?t=PIN3")
		source.Header.Set("X-Key", "PIN4")
		if _, err := New(source).Scrape(t.Context(), new(bytes.Buffer)); !strings.Contains(fmt.Sprint(err), cause) || strings.Contains(err.Error(), "PIN") {
			t.Errorf("got the error %v, want %s", err, cause)
		}
	}
}
