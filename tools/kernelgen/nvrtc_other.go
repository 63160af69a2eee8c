//go:build !linux

package main

import "errors"

func nvrtcVersion(string) string { return "" }

func nvrtc(_, _ string, _ ...string) ([]byte, error) {
	return nil, errors.New("PTX is built on Linux alone")
}
