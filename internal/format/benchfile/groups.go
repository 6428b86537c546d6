package benchfile

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

var split = regexp.MustCompile(`^\s*(AND|&|OR|\||MOD|%|DIV|/)\s*(\w+)\s*$`)

// Groups gives each rank its group, by the syntax of NCCL_TESTS_SPLIT. With no text there are none.
func Groups(text string, ranks int) ([]int, error) {
	if text == "" {
		return nil, nil
	}
	problem := diag.Problem{
		Cause: "the split " + diag.Quote(text) + " cannot be read",
		Cure:  "give AND, OR, MOD or DIV and a number, such as MOD 8 for one GPU of each node",
	}
	parts := split.FindStringSubmatch(strings.ToUpper(text))
	if parts == nil {
		return nil, problem
	}
	number, err := strconv.ParseInt(parts[2], 0, 32)
	operand := int(number)
	divides := strings.ContainsAny(parts[1], "M%V/")
	if err != nil || divides && operand == 0 {
		return nil, problem
	}
	groups := make([]int, ranks)
	for rank := range groups {
		switch parts[1] {
		case "AND", "&":
			groups[rank] = rank & operand
		case "OR", "|":
			groups[rank] = rank | operand
		case "MOD", "%":
			groups[rank] = rank % operand
		default:
			groups[rank] = rank / operand
		}
	}
	return groups, nil
}
