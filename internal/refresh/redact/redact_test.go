package redact

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

func TestAddress(t *testing.T) {
	for address, want := range map[string]string{
		"db:6379":                              "db:6379",
		"[::1]:6379":                           "[::1]:6379",
		"10.0.0.1":                             "10.0.0.1",
		"/run/db.sock":                         "/run/db.sock",
		"unix:///run/db.sock?password=hunter2": "unix:///run/db.sock",
		"redis://[::1]:6379/0":                 "redis://[::1]:6379",
		"redis://:hunter2@db:6379":             "redis://db:6379",
		"redis://ann:hun@ter2@db":              "redis://db",
		"https://hunter2@db/hunter2?k=hunter2#hunter2": "https://db",
		"redis://ann:hun/ter2@db":                      Mask,
		"redis://ann:123/ter2@db":                      Mask,
		"https://db:80/?password=hun@ter2":             Mask,
		"hunter2":                                      Mask,
		"ann:hunter2":                                  Mask,
		"ann:/hunter2":                                 Mask,
		"scott/tiger@db:1521/orcl":                     Mask,
		"AccountName=a;AccountKey=k":                   Mask,
		"ann:hunter2@tcp(db:3306)/shop":                Mask,
		"host=db password=hun@ter2 user=ann":           Mask,
		"sqlserver://db;password=hunter2":              Mask,
		"jdbc:oracle:thin:scott/tiger":                 Mask,
		"/run/db.sock?password=hunter2":                Mask,
	} {
		if got := new(Secrets).AddAddress(address); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}

func TestURL(t *testing.T) {
	for address, want := range map[string]string{
		"http://h.example:9100/metrics":                 "",
		"http://h.example:9100":                         "",
		"http://h.example/actuator/prometheus/":         "",
		"http://h.example/api/v1/_metrics.txt":          "",
		"https://me:pw@h.example/m#pw":                  "https://h.example/m",
		"https://h.example/t/4f1c9a/metrics":            "https://h.example/t/xxxxx/metrics",
		"https://h.example/opensesame":                  "https://h.example/xxxxx",
		"https://h.example/metrics;id=1/a%2Fb/Zq8":      "https://h.example/xxxxx/xxxxx/xxxxx",
		"http://h.example/?format=text&k=pw&pw&cHc=":    "http://h.example/?format=text&k=xxxxx&xxxxx&xxxxx",
		"http://h.example/?collect[]=cpu&module=a;k=pw": "http://h.example/?collect[]=cpu&module=xxxxx",
	} {
		u, _ := url.Parse(address)
		if got := new(Secrets).AddURL(u); got != cmp.Or(want, address) {
			t.Errorf("%s is shown as %s", address, got)
		}
	}
}

func TestScrub(t *testing.T) {
	for _, tc := range []struct{ address, secret, message, want string }{
		{"redis://:hun%20ter2@db", "", "bad hun ter2, hun%20ter2 or hun+ter2", "bad xxxxx, xxxxx or xxxxx"},
		{"http://ann:pw@db", "", "ann sent pw, upward, as Basic YW5uOnB3", "ann sent xxxxx, upward, as Basic xxxxx"},
		{"db", `a"b\cdef`, fmt.Sprintf("AUTH %q", `a"b\cdef`), `AUTH "xxxxx"`},
		{"http://:abcdef@db", "defghi", "abcdefghi", "xxxxx"},
		{"redis://db?db=0", "", `db 0: parsing "x"`, `db xxxxx: parsing "x"`},
		{"db:1", "", `Get "https://ann:other@db/?k=v": refused`, `Get "https://db": refused`},
		{"scott/tiger@db:1521/orcl", "", "scott/tiger@db:1521/orcl: bad password tiger", "xxxxx: bad password xxxxx"},
		{"AccountName=a;AccountKey=k", "", `key "k" is refused`, `key "xxxxx" is refused`},
		{"https://10.0.0.1/T0KEN1?v=1", "", "10.0.0.1 has no T0KEN1", "10.0.0.1 has no xxxxx"},
		{"db:1", "", "cannot use host=db password=other now", "cannot use host=db password=xxxxx now"},
		{"redis://:a%zzb@db", "", `invalid URL escape "%zz"`, `invalid URL escape "xxxxx"`},
	} {
		var s Secrets
		s.AddAddress(tc.address)
		s.Add(tc.secret)
		if got := s.Scrub(tc.message); got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.message, got, tc.want)
		}
	}
}

// The passwords are not escaped, as people paste them. Only they have a Q.
func TestNoPartOfAPasswordIsLeft(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	parts := strings.Split(`Q|QQ|1|/|?|#|@|:|%|%41| |"|\|;|&|=|[|é`, "|")
	forms := []string{"redis://ann:%s@db:6379/0", "ann/%s@db:1521/orcl", "Account=a;Sig=%s;Port=1", "user=ann pw=%s"}
	for range 5000 {
		password := ""
		for range 1 + rng.IntN(6) {
			password += parts[rng.IntN(len(parts))]
		}
		address := fmt.Sprintf(forms[rng.IntN(len(forms))], password)
		var s Secrets
		shown := s.AddAddress(address) + s.Scrub(fmt.Sprintf("%s %q wrong password %s", address, address, password))
		if _, err := url.Parse(address); err != nil {
			shown += s.Scrub(err.Error())
		}
		if strings.Contains(shown, "Q") {
			t.Fatalf("%s shows as %s", address, shown)
		}
	}
}

func FuzzScrub(f *testing.F) {
	f.Add("redis://ann:pw@db?a=b#c", `password='a\`)
	f.Fuzz(func(t *testing.T, address, message string) {
		const secret = "QQQQQQ"
		var s Secrets
		s.AddAddress(address)
		s.Add(secret)
		if got := s.Scrub(message + secret + address); strings.Contains(got, secret) {
			t.Errorf("got %q", got)
		}
	})
}
