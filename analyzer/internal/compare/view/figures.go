package view

import (
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
)

const singleMark = "*"

func showVerdict(c compare.Change) string {
	if c.SingleRun {
		return string(c.Verdict) + " " + singleMark
	}
	return string(c.Verdict)
}

// showChange reads "+12.5%".
func showChange(share float64) string {
	if math.Abs(share) < 0.0005 {
		return diag.Percent(0)
	}
	return sign(share) + diag.Percent(math.Abs(share))
}

func showMicrosChange(micros float64) string {
	if math.Abs(micros) < 0.05 {
		return table.Micros(0)
	}
	return sign(micros) + table.Micros(math.Abs(micros))
}

func sign(x float64) string {
	if x < 0 {
		return "-"
	}
	return "+"
}

func showInterval(c compare.Change) string {
	return "[" + showChange(c.Low) + ", " + showChange(c.High) + "]"
}

func showSize(bytes float64) string { return compare.Size{Bytes: uint64(bytes)}.DescribeBytes() }
