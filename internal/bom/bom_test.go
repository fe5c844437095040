package bom

import "testing"

func TestTrimRemovesOnlyALeadingMark(t *testing.T) {
	for text, want := range map[string]string{"": "", "a": "a", Mark: "", Mark + "a" + Mark: "a" + Mark, Mark[:2]: Mark[:2]} {
		if got := Trim(text); got != want {
			t.Errorf("Trim(%q) = %q, want %q", text, got, want)
		}
		if got := Trim([]byte(text)); string(got) != want {
			t.Errorf("Trim of the bytes %q = %q, want %q", text, got, want)
		}
	}
}
