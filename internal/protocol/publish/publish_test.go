package publish

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// Services and hubs of different releases meet, so these bytes can never change.
const (
	helloV1   = "000000280000710000000000" + "00000001" + "0000000473686f70" + "00000001617e7e7e" + "0000000000000005"
	welcomeV1 = "000000280000710100000000" + "00000001" + "00000000" + "000000086875622e73686f70" + "000000003b9aca00"
)

type conversation struct {
	io.Reader
	io.Writer
}

func TestGreetingOfVersion1(t *testing.T) {
	var fromService, fromHub bytes.Buffer
	hello, err := ReadHello(hex.NewDecoder(strings.NewReader(helloV1)))
	if err != nil || hello.Name != "shop" || hello.Replica != "a" || hello.Started.UnixNano() != 5 {
		t.Fatalf("got %+v, %v", hello, err)
	}
	if err := Welcome(&fromHub, hello, "hub.shop", time.Second); err != nil || hex.EncodeToString(fromHub.Bytes()) != welcomeV1 {
		t.Errorf("the welcome is %x, %v", fromHub.Bytes(), err)
	}
	hello.Leaving = true
	welcome, err := Greet(conversation{&fromHub, &fromService}, *hello)
	if err != nil || welcome.Version != 1 || welcome.Prefix != "hub.shop" || welcome.Timeout != time.Second {
		t.Errorf("got %+v, %v", welcome, err)
	}
	// Version 2 only appends a word, which a hub of version 1 skips.
	const versionEnd = 2 * (pdu.HeaderSize + 4)
	if got := hex.EncodeToString(fromService.Bytes()); got[versionEnd-8:] != "00000002"+helloV1[versionEnd:]+"00000001" {
		t.Errorf("the hello is %s", got)
	}
}

func TestALaterServiceIsUnderstood(t *testing.T) {
	p := append(pdu.Append(nil, 0, &pdu.Hello{Version: Version + 1, Name: "shop"}), "more"...)
	p[3] += 4
	stream := bytes.NewBuffer(append(p, "next"...))
	if hello, err := ReadHello(stream); err != nil || hello.Name != "shop" || stream.String() != "next" {
		t.Errorf("got %+v, %v, and left %q", hello, err, stream)
	}
}

func TestGreetingFailures(t *testing.T) {
	var refusal bytes.Buffer
	Refuse(&refusal, errors.New("the name is taken"))
	_, err := Greet(conversation{&refusal, io.Discard}, pdu.Hello{Name: "shop"})
	if !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), "the name is taken") {
		t.Errorf("a refusal gives %v", err)
	}
	later := bytes.NewReader(pdu.Append(nil, 0, &pdu.Welcome{Version: Version + 1, Timeout: time.Second}))
	if _, err := Greet(conversation{later, io.Discard}, pdu.Hello{Name: "shop"}); !errors.Is(err, pdu.ErrMalformed) {
		t.Errorf("a version that was not offered gives %v", err)
	}
	if _, err := ReadHello(strings.NewReader("GET / HTTP/1.1\r\n")); !errors.Is(err, pdu.ErrMalformed) {
		t.Errorf("another protocol gives %v", err)
	}
}

func TestNames(t *testing.T) {
	for name, want := range map[string]string{"shop": "shop", "my-shop.eu": "my_shop_eu", "9lives": "service_9lives", "café": "caf_"} {
		if got := Component(name); got != want {
			t.Errorf("%q is spelled %q, want %q", name, got, want)
		}
	}
	for metric, want := range map[string]string{"my_shop.a": "a", "my_shop": "my_shop", "my_shopping.a": "my_shopping.a"} {
		if got := Below("my-shop", metric); got != want {
			t.Errorf("%q is served as %q, want %q", metric, got, want)
		}
	}
	for names, want := range map[[2]string]string{
		{"shop", "host:80"}: "", {"", ""}: "1 to 128", {"control", ""}: "reserved",
		{"shop", "a::b"}: "colon", {"shop", "a:"}: "colon", {"shop", "a b"}: "one printable word",
	} {
		if err := CheckNames(names[0], names[1]); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", names, err, want)
		}
	}
}
