package diag

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLimit(t *testing.T) {
	a, b := Problem{Cause: "a"}, Problem{Cause: "b"}
	all := []Problem{a, a, a, b}
	assert.Equal(t, all, Limit(all, 4, "in the log"))
	assert.Equal(t, []Problem{a, a, {Cause: "and 2 more, in the log"}}, Limit(all, 2, "in the log"))
	byCause := func(p Problem) string { return p.Cause }
	assert.Equal(t, []Problem{a, b, {Cause: "and 2 more, in the log"}}, LimitEach(all, 1, byCause, "in the log"))
	assert.Equal(t, []Problem{a, a, a, b}, all)
}
