//go:build !windows

package dynlib

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMacOSIsGivenNoBareName(t *testing.T) {
	assert.True(t, unsafeName("darwin", "libcuda.so.1"))
	assert.False(t, unsafeName("darwin", "/usr/lib/libobjc.A.dylib"))
	assert.False(t, unsafeName("linux", "libcuda.so.1"))
}
