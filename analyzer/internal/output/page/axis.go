package page

import (
	"math"
	"strconv"

	"gonum.org/v1/plot"
)

// Scale is how an Axis spaces its values.
type Scale int

// Log2 suits message sizes.
const (
	Linear Scale = iota
	Log2
	Log10
)

// An Axis of a plot.
type Axis struct {
	Label    string
	Scale    Scale
	FromZero bool
	// Reference, if set on the Y of a LinePlot, is a value that is always in view and has a line across.
	Reference float64
	Show      func(float64) string // optional: spells a value
}

func (a Axis) shows(v float64) bool {
	return !math.IsNaN(v) && !math.IsInf(v, 0) && (a.Scale == Linear || v > 0)
}

func (a Axis) apply(axis *plot.Axis) {
	if a.Scale == Linear {
		if a.FromZero {
			axis.Min = min(axis.Min, 0)
		}
		axis.Max += (axis.Max - axis.Min) / 25
	} else {
		axis.Scale = plot.LogScale{}
		axis.Min /= 1.5
		axis.Max *= 1.5
	}
	axis.Tick.Marker = plot.TickerFunc(a.ticks)
}

// ticks are round numbers: at most eight, whatever the range.
func (a Axis) ticks(low, high float64) (ticks []plot.Tick) {
	const most = 8
	add := func(v float64) {
		label := strconv.FormatFloat(v, 'g', 8, 64)
		if a.Show != nil {
			label = a.Show(v)
		}
		ticks = append(ticks, plot.Tick{Value: v, Label: label})
	}
	if a.Scale == Linear {
		step := math.Pow(10, math.Floor(math.Log10((high-low)/most)))
		for _, times := range []float64{2, 2.5, 2} {
			if (high-low)/step >= most {
				step *= times
			}
		}
		first := math.Ceil(low / step)
		for i := 0.0; i <= most && (first+i)*step <= high; i++ {
			add((first+i)*step + 0) // adding 0 turns -0 into 0
		}
		return ticks
	}
	base := 2.0
	if a.Scale == Log10 && high/low >= 100 {
		base = 10
	}
	isRatio := a.Reference != 0 && high/low < 16
	if isRatio { // too short for several powers of two
		base = math.Sqrt2
	}
	first := math.Ceil(math.Log(low) / math.Log(base))
	last := math.Floor(math.Log(high) / math.Log(base))
	step := max(1, math.Ceil((last-first+1)/most))
	for e := math.Ceil(first/step) * step; e <= last; e += step {
		value := math.Pow(base, e)
		if isRatio {
			value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', 2, 64), 64)
		}
		add(value)
	}
	return ticks
}

// format spells a value for a tooltip.
func (a Axis) format(v float64) string {
	if a.Show != nil {
		return a.Show(v)
	}
	return formatValue(v)
}

// formatValue keeps four significant digits, and every digit of a count.
func formatValue(v float64) string {
	if size := math.Abs(v); size >= 1000 && size < 1e15 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 4, 64)
}
