// Package baseline is what the plugin and its launchers must agree on about
// the tuner that a job had before nccltune, such as a cloud vendor's.
package baseline

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
)

// The values of NCCL_TUNER_BASELINE that name no file.
const (
	None     = "none"
	LinkedIn = "STATIC_PLUGIN" // NCCL's name for a tuner inside the job's own program
)

// Digest identifies a library by its content. It is empty for no file.
func Digest(path string) (string, error) {
	switch path {
	case "":
		return "", nil
	case LinkedIn:
		return "static", nil
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	h := sha256.New()
	if _, err := io.Copy(h, f); err != nil {
		return "", err
	}
	return hex.EncodeToString(h.Sum(nil)[:8]), nil
}
