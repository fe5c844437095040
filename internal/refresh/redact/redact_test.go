package redact

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

func TestAddress(t *testing.T) {
	for address, want := range map[string]string{
		"db:6379":                                "db:6379",
		"/run/db.sock":                           "/run/db.sock",
		"redis://[::1]:6379/0":                   "redis://[::1]:6379/0",
		"https://host/@ann":                      "https://host/@ann",
		"redis://:hunter2@db:6379":               "redis://db:6379",
		"redis://ann:hun@ter2@db":                "redis://db",
		"https://hunter2@db/x":                   "https://db/x",
		"redis://ann:hun/ter2@db":                "redis://xxxxx",
		"https://db:80/?password=hun@ter2":       "https://xxxxx",
		"http://db/m?k=hunter2&format=text#frag": "http://db/m?k=xxxxx&format=text",
		"ann:hunter2@tcp(db:3306)/shop":          "tcp(db:3306)/shop",
		"ann:hunter2@tcp(db)/shop?token=abc":     "tcp(db)/shop?token=xxxxx",
		"host=db password=hun@ter2 user=ann":     "host=db password=xxxxx user=ann",
		`host=db password = 'hun \' ter2' a=b`:   "host=db password =xxxxx a=b",
		"Server=db;Pwd=hun ter2;User=ann":        "Server=db;Pwd=xxxxx;User=ann",
		"sqlserver://db;password={hun;ter2};a=b": "sqlserver://db;password=xxxxx;a=b",
	} {
		if got := new(Secrets).AddAddress(address); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}

func TestScrub(t *testing.T) {
	for _, tc := range []struct{ address, secret, message, want string }{
		{"redis://:hun%20ter2@db", "", "bad hun ter2, hun%20ter2 or hun+ter2", "bad xxxxx, xxxxx or xxxxx"},
		{"http://ann:pw@db", "", "ann sent pw, upward, as Basic YW5uOnB3", "ann sent xxxxx, upward, as Basic xxxxx"},
		{"db", `a"b\cdef`, fmt.Sprintf("AUTH %q", `a"b\cdef`), `AUTH "xxxxx"`},
		{"http://:abcdef@db", "defghi", "abcdefghi", "xxxxx"},
		{"redis://db?db=0", "", `db 0: parsing "x"`, `db 0: parsing "x"`},
		{"db", "", `Get "https://ann:other@db/?k=v": refused`, `Get "https://db/?k=xxxxx": refused`},
		{"db", "", "cannot use host=db password=other now", "cannot use host=db password=xxxxx now"},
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
	for range 5000 {
		password := ""
		for range 1 + rng.IntN(6) {
			password += parts[rng.IntN(len(parts))]
		}
		address := "redis://ann:" + password + "@db:6379/0"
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
