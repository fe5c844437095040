package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's layout, in pixels, and its colours.
const (
	chartWidth = 860
	plotLeft   = 370
	plotWidth  = 390
	plotTop    = 84
	rowHeight  = 34
	barHeight  = 18

	ink         = "#1f2328"
	faintInk    = "#59636e"
	gridColor   = "#d1d9e0"
	metColor    = "#007d9c"
	missedColor = "#bc4c00"
)

// chart draws the ratios of the rows that have a target as bars, in SVG.
func chart(outcomes []outcome) string {
	var shown []outcome
	limit := 1.0
	for _, o := range outcomes {
		if o.target > 0 {
			shown = append(shown, o)
			limit = max(limit, o.Ratio, o.target)
		}
	}
	step := math.Ceil(limit/1.5) / 4
	limit = math.Ceil(limit/step) * step
	x := func(ratio float64) int { return plotLeft + int(math.Round(ratio/limit*plotWidth)) }
	bottom := plotTop + rowHeight*len(shown)

	var c canvas
	fmt.Fprintf(&c, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="Helvetica, Arial, sans-serif">`+"\n",
		chartWidth, bottom+36)
	c.rect(0, 0, chartWidth, bottom+36, "#ffffff")
	c.text(20, 30, 17, "start", ink, "Time and memory, as a fraction of the peer's")
	c.text(20, 50, 13, "start", faintInk, "Metrics × instances. Shorter is better; the black marks are the targets.")
	for tick := 0.0; tick <= limit; tick += step {
		c.rect(x(tick), plotTop, 1, bottom-plotTop, gridColor)
		c.text(x(tick), bottom+18, 12, "middle", faintInk, fmt.Sprint(tick))
	}
	c.rect(x(1), plotTop, 1, bottom-plotTop, faintInk)
	c.text(x(1), plotTop-6, 12, "middle", faintInk, "The peer")

	for i, o := range shown {
		middle := plotTop + rowHeight*i + rowHeight/2
		color, figure := metColor, o.ratioText()
		if o.missed() {
			color, figure = missedColor, figure+" missed"
		}
		c.text(plotLeft-10, middle+4, 13, "end", ink, o.title)
		c.rect(plotLeft, middle-barHeight/2, max(1, x(o.Ratio)-plotLeft), barHeight, color)
		c.rect(x(o.target)-1, middle-barHeight/2-3, 2, barHeight+6, ink)
		c.text(plotLeft+plotWidth+12, middle+4, 13, "start", color, figure)
	}
	return c.String() + "</svg>\n"
}

type canvas struct{ strings.Builder }

func (c *canvas) rect(x, y, width, height int, color string) {
	fmt.Fprintf(c, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, width, height, color)
}

func (c *canvas) text(x, y, size int, anchor, color, text string) {
	fmt.Fprintf(c, `<text x="%d" y="%d" font-size="%d" text-anchor="%s" fill="%s">%s</text>`+"\n", x, y, size, anchor, color, html.EscapeString(text))
}
