package textfile

import "testing"

func TestDecode(t *testing.T) {
	for data, want := range map[string]string{
		"":                      "",
		"a":                     "a",
		"caf\xe9":               "caf\xe9",
		"\xef\xbb\xbfcafé":      "café",
		"\xef\xbb\xbfcaf\xe9":   "caf\xe9",
		"\xff\xfea\x00\xe9\x00": "aé",
		"\xfe\xff\x00a\x00\xe9": "aé",
		"\xff\xfea\x00b":        "a\ufffd",
	} {
		if got := Decode([]byte(data)); string(got) != want {
			t.Errorf("Decode(%q) = %q, want %q", data, got, want)
		}
	}
}
