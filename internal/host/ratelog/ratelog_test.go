package ratelog

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestFloodsAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := New(slog.New(slog.NewTextHandler(&out, nil)))
		for i := range 3 * maxLines {
			log.Warn("failed", slog.Int("n", i), errors.New("first"))
			log.Warn("failed", slog.Int("n", i), errors.New("again"))
		}
		if lines := strings.Count(out.String(), "\n"); lines != maxLines || strings.Contains(out.String(), "again") {
			t.Errorf("%d lines:\n%s", lines, &out)
		}
		time.Sleep(period)
		log.Warn("failed", slog.Int("n", 0), errors.New("later"))
		if !strings.HasSuffix(out.String(), "error=later lines_suppressed=500\n") {
			t.Errorf("the last line does not count the rest:\n%s", &out)
		}
	})
}
