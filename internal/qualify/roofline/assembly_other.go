//go:build !amd64 && !arm64

package roofline

func assembly(string) map[Tier]any { return nil }
