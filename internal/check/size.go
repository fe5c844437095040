package check

import "context"

// MaxLoggedMetrics is the most metrics that one pmlogger can record at one
// interval. It asks for them in one request, of 28 bytes and 4 for each metric,
// and pmcd hangs up on a request over 65,536 bytes unless its -L allows more.
const MaxLoggedMetrics = (65536 - 28) / 4

func (c *checker) checkSize(context.Context) {
	if n := len(c.metrics); n > MaxLoggedMetrics {
		c.find(ruleSize, wholeAgent, "it has %d metrics, and a pmlogger that is given more than %d records nothing", n, MaxLoggedMetrics)
	}
}
