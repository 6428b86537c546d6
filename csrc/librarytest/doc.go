// Package librarytest tests the built library from outside, through C hosts.
package librarytest
