package vulkan

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// Every declaration in abi.go becomes assertions for a C compiler.
func TestDeclarationsMatchTheHeader(t *testing.T) {
	include := filepath.Join(testenv.VulkanPrefix(t), "include")
	header, err := os.ReadFile(filepath.Join(include, "vulkan", "vulkan_core.h"))
	require.NoError(t, err)
	constants := map[string]string{}
	for _, name := range regexp.MustCompile(`\bVK_\w+`).FindAllString(string(header), -1) {
		constants[strings.ReplaceAll(name[len("VK_"):], "_", "")] = name
	}

	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "abi.go", nil, 0)
	require.NoError(t, err)
	declared, err := new(types.Config).Check("vulkan", files, []*ast.File{file}, nil)
	require.NoError(t, err)

	program, sizes := []string{"#include <vulkan/vulkan_core.h>"}, types.SizesFor("gc", "amd64")
	equal := func(inC string, inGo any) {
		program = append(program, fmt.Sprintf("static_assert(%s == %v);", inC, inGo))
	}
	for _, name := range declared.Scope().Names() {
		object := declared.Scope().Lookup(name)
		if constant, ok := object.(*types.Const); ok {
			require.NotEmpty(t, constants[strings.ToUpper(name)], "the header has no %s", name)
			equal(constants[strings.ToUpper(name)], constant.Val())
			continue
		}
		inC := "Vk" + strings.ToUpper(name[:1]) + name[1:]
		equal("sizeof("+inC+")", sizes.Sizeof(object.Type()))
		fields := slices.Collect(object.Type().Underlying().(*types.Struct).Fields())
		for i, offset := range sizes.Offsetsof(fields) {
			name := fields[i].Name()
			if token.IsKeyword(strings.ToLower(name)) { // those are written with a capital
				name = strings.ToLower(name)
			}
			if name != "_" {
				equal("offsetof("+inC+", "+name+")", offset)
				equal("sizeof("+inC+"::"+name+")", sizes.Sizeof(fields[i].Type()))
			}
		}
	}
	require.Greater(t, len(program), 300)

	compile := exec.CommandContext(t.Context(), "g++", "-std=c++20", "-fsyntax-only", "-I", include, "-x", "c++", "-")
	compile.Stdin = strings.NewReader(strings.Join(program, "\n"))
	output, err := compile.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
