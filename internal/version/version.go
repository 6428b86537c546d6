// Package version holds the release that the analyzer and the plugin both report.
package version

// Number is the release. The Makefile reads it from this line.
const Number = "0.2.0"
