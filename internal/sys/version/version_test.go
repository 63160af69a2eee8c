package version

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheVersionIsOfTheCodeThatWasBuilt(t *testing.T) {
	within := func(ours debug.Module) debug.BuildInfo {
		return debug.BuildInfo{Main: debug.Module{Path: "example.com/app", Version: "v9.0.0"}, Deps: []*debug.Module{&ours}}
	}
	assert.Equal(t, "v1.2.3", Of(debug.BuildInfo{Main: debug.Module{Path: module, Version: "v1.2.3"}}))
	assert.Equal(t, "v1.2.3", Of(within(debug.Module{Path: module, Version: "v1.2.3"})))
	assert.Equal(t, Unknown, Of(within(debug.Module{Path: module, Version: "v1.2.3", Replace: &debug.Module{Path: "../jacquard"}})))
	assert.Equal(t, Unknown, Of(debug.BuildInfo{}))
}
