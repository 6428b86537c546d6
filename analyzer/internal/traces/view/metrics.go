package view

import (
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
)

// A Metric is an aggregation, by pandas' name. As in pandas, it skips empty cells.
type Metric string

// DefaultMetrics are TraceLens'.
var DefaultMetrics = []Metric{"mean", "median", "min", "max"}

// aggregations take at least one value, and may reorder them.
var aggregations = map[Metric]func([]float64) float64{
	"mean":   stats.Mean,
	"median": stats.Median[float64],
	"min":    floats.Min,
	"max":    floats.Max,
	"sum":    floats.Sum,
	"prod":   floats.Prod,
	"std":    func(v []float64) float64 { return stat.StdDev(v, nil) },
	"var":    func(v []float64) float64 { return stat.Variance(v, nil) },
	"sem":    func(v []float64) float64 { return stat.StdErr(stat.StdDev(v, nil), float64(len(v))) },
	"skew":   func(v []float64) float64 { return stat.Skew(v, nil) },
	"kurt":   func(v []float64) float64 { return stat.ExKurtosis(v, nil) },
	"first":  func(v []float64) float64 { return v[0] },
	"last":   func(v []float64) float64 { return v[len(v)-1] },
	"count":  func(v []float64) float64 { return float64(len(v)) },
	"nunique": func(v []float64) float64 {
		slices.Sort(v)
		return float64(len(slices.Compact(v)))
	},
}

// Known reports whether m is one of KnownMetrics.
func (m Metric) Known() bool { return aggregations[m] != nil }

// KnownMetrics lists them in order of name.
func KnownMetrics() []Metric { return slices.Sorted(maps.Keys(aggregations)) }

// aggregated makes a column named <name>_<metric> for each metric.
func aggregated[T any](c column[T], metrics ...Metric) (columns []column[[]T]) {
	var values []float64
	for _, m := range metrics {
		aggregate := aggregations[m]
		columns = append(columns, number(c.Name+"_"+string(m), c.Decimals, func(group []T) float64 {
			values = values[:0]
			for _, row := range group {
				if cell := c.Cell(row); cell.IsNumber() {
					values = append(values, cell.Number())
				}
			}
			switch {
			case len(values) > 0:
				return aggregate(values)
			case m == "count" || m == "nunique":
				return 0
			}
			return math.NaN()
		}))
	}
	return columns
}
