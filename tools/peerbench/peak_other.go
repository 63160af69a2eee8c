//go:build !unix

package main

import "os"

// peakBytes is 0, for unknown: this system does not report it of an ended process.
func peakBytes(*os.ProcessState) int64 { return 0 }
