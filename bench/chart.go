package main

import (
	"fmt"
	"math"
	"slices"
)

// The plot area, in SVG units.
const (
	plotLeft   = 70.0
	plotRight  = 540.0
	plotTop    = 45.0
	plotBottom = 280.0
)

// drawChart returns an SVG line chart of records per second against poolSizes, with one line per client.
func drawChart(poolSizes []int, ratesByClient map[string][]float64) []byte {
	const gridStep = 20_000.0
	maxRate := gridStep
	for _, rates := range ratesByClient {
		maxRate = max(maxRate, math.Ceil(slices.Max(rates)/gridStep)*gridStep)
	}
	scaleX := func(size int) float64 {
		return plotLeft + (plotRight-plotLeft)*float64(size)/float64(slices.Max(poolSizes))
	}
	scaleY := func(rate float64) float64 { return plotBottom - (plotBottom-plotTop)*rate/maxRate }

	var svg []byte
	addLine := func(format string, arguments ...any) { svg = fmt.Appendf(svg, format+"\n", arguments...) }
	addLine(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 570 330" width="570" ` +
		`font-family="sans-serif" font-size="13">`)
	addLine(`<rect width="570" height="330" fill="white"/>`)
	addLine(`<text x="%.0f" y="24" font-weight="bold">Records per second, destination %s away</text>`,
		plotLeft, slowLinkRoundTrip)
	addLine(`<text x="%.0f" y="320" text-anchor="middle">producers</text>`, (plotLeft+plotRight)/2)
	for rate := 0.0; rate <= maxRate; rate += gridStep {
		addLine(`<path d="M%.0f %.1fH%.0f" stroke="#ddd"/><text x="%.0f" y="%.1f" text-anchor="end">%.0fk</text>`,
			plotLeft, scaleY(rate), plotRight, plotLeft-8, scaleY(rate)+4, rate/1000)
	}
	for _, size := range poolSizes {
		addLine(`<text x="%.1f" y="%.0f" text-anchor="middle">%d</text>`, scaleX(size), plotBottom+20, size)
	}
	for i, client := range listClients() {
		if ratesByClient[client] == nil {
			continue
		}
		color := []string{"#d55e00", "#0072b2"}[i]
		var points string
		for j, rate := range ratesByClient[client] {
			points += fmt.Sprintf("%.1f,%.1f ", scaleX(poolSizes[j]), scaleY(rate))
			addLine(`<circle cx="%.1f" cy="%.1f" r="3.5" fill="%s"/>`, scaleX(poolSizes[j]), scaleY(rate), color)
		}
		addLine(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, points, color)
		addLine(`<text x="%.0f" y="%.0f" fill="%s">client: %s</text>`,
			plotLeft+12, plotTop+18+18*float64(i), color, client)
	}
	addLine(`</svg>`)
	return svg
}
