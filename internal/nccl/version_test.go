package nccl

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestVersionsCompareByTheirNumbers(t *testing.T) {
	assert.Equal(t, "2.27.3", ParseVersion("libnccl.so.2.27.3").String())
	assert.Nil(t, ParseVersion("unknown"))
	for text, isOlder := range map[string]bool{"2.9.9": true, "2.26.5+cuda12.4": true, "2.27": false, "3.0.1": false, "": true} {
		assert.Equal(t, isOlder, ParseVersion(text).Before(2, 27), text)
	}
}
