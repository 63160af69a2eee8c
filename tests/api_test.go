package tests

import (
	"fmt"
	"go/types"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"

	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

const apiFile = "testdata/api.txt"

// api has a line for each name that another module can use: also each field and method.
func api(t *testing.T) (lines []string) {
	loaded, err := packages.Load(&packages.Config{Context: t.Context(), Dir: testenv.Root(t), Mode: packages.NeedName | packages.NeedTypes}, "./...")
	require.NoError(t, err)
	for _, p := range loaded {
		if p.Name == "main" || strings.Contains(p.PkgPath, "/internal") {
			continue
		}
		require.Empty(t, p.Errors)
		short := func(other *types.Package) string {
			return lo.Ternary(other == p.Types, "", strings.TrimPrefix(other.Path(), module+"/"))
		}
		for _, name := range p.Types.Scope().Names() {
			if object := p.Types.Scope().Lookup(name); object.Exported() {
				for _, line := range declared(object, short) {
					lines = append(lines, strings.TrimPrefix(p.PkgPath, path.Dir(module)+"/")+": "+line)
				}
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func declared(object types.Object, short types.Qualifier) []string {
	if _, isType := object.(*types.TypeName); !isType {
		return []string{types.ObjectString(object, short)}
	}
	lines := []string{types.ObjectString(object, short)}
	if fields, ok := object.Type().Underlying().(*types.Struct); ok {
		lines[0] = "type " + object.Name() + " struct"
		for i := range fields.NumFields() {
			if f := fields.Field(i); f.Exported() {
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("field %s.%s %s %s", object.Name(), f.Name(), types.TypeString(f.Type(), short), fields.Tag(i))))
			}
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if m := method.Obj(); m.Exported() {
			lines = append(lines, fmt.Sprintf("method %s.%s%s", object.Name(), m.Name(), strings.TrimPrefix(types.TypeString(m.Type(), short), "func")))
		}
	}
	return lines
}

// The listing makes a review see each name come and go.
func TestTheAPIIsAsListed(t *testing.T) {
	lines := api(t)
	if *update {
		require.NoError(t, os.WriteFile(apiFile, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
	}
	text, err := os.ReadFile(apiFile)
	require.NoError(t, err)
	gone, added := lo.Difference(regexp.MustCompile(`[^\r\n]+`).FindAllString(string(text), -1), lines)
	assert.Empty(t, gone, "if no release's docs show these, run this test with -update")
	assert.Empty(t, added, "if these are meant to last, run: go test ./tests -run TestTheAPIIsAsListed -update")
}
