package shader

import (
	"bytes"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func folder(files map[string]string) fstest.MapFS {
	all := fstest.MapFS{}
	for name, text := range files {
		all[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return all
}

const example = "\ufeffthreads 64;\r\nvariants a b;\n#include \"shared.h\"\n#include \"shared.h\"\noutput float y; // the result\nparam uint n, m;\nshared float sums[THREADS];\nvoid run() {}\n"

func parse(text string) ([]Program, error) {
	return Parse("k", folder(map[string]string{"k.k": text}), folder(map[string]string{"shared.h": "input uint4 x;\nparam float f;\n", "k.k": "hidden"}))
}

func TestParseReadsTheInterface(t *testing.T) {
	programs, err := parse(example)
	require.NoError(t, err)
	require.Len(t, programs, 2)
	assert.Equal(t, Interface{
		Name: "k_b", Threads: 64,
		Buffers: []Buffer{{Variable{"uint4", "x"}, false}, {Variable{"float", "y"}, true}},
		Params:  []Variable{{"float", "f"}, {"uint", "n"}, {"uint", "m"}},
	}, programs[1].Interface)
}

func TestTwoHeadersMayDeclareOneName(t *testing.T) {
	programs, err := parse("input float a, b;\nparam uint n;\noutput float a, c;\ninput float c;\nparam uint n;\nvoid run() {}")
	require.NoError(t, err)
	assert.Equal(t, []Buffer{{Variable{"float", "a"}, true}, {Variable{"float", "b"}, false}, {Variable{"float", "c"}, true}}, programs[0].Buffers)
	assert.Equal(t, []Variable{{"uint", "n"}}, programs[0].Params)
}

func TestOutputsThatAGroupReadsBackAreCoherentInGLSL(t *testing.T) {
	for barrier, coherent := range map[string]bool{"sync": false, "sync_outputs": true} {
		programs, err := parse("output float y;\nvoid run() { " + barrier + "(); }")
		require.NoError(t, err)
		assert.Equal(t, coherent, strings.Contains(programs[0].Source(SPIRV), "coherent buffer"), barrier)
	}
}

func TestASharedArrayMayDependOnAMacro(t *testing.T) {
	programs, err := parse("#ifdef WIDE\nshared uint some[WIDE];\n#endif\nshared uint always[4];\nvoid run() {}")
	require.NoError(t, err)
	assert.Regexp(t, `#ifdef WIDE\nSHARED_ARRAY uint some\[WIDE\];.*\n#endif\nSHARED_ARRAY uint always`, programs[0].Source(Metal))
}

func TestParseNamesTheLineThatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"\nthreads 100;":                "k.k:2: threads must be a multiple of 64",
		"param int n;":                  "must be a uint or a float",
		"shared float x;":               "has a size",
		"input float x; input float y;": "one whole line",
		"variants a-b;":                 "cannot have a hyphen",
		"needs rays;":                   "only the unit",
		"targets gfx9;":                 "unknown target gfx9",
		`#include "none.h"`:             "none.h",
		"param uint " + strings.Join(strings.Split("abcdefghijklmnopqrstuvwxyzABCDEFG", ""), ", ") + ";": "33 parameters",
	} {
		_, err := parse(text)
		assert.ErrorContains(t, err, want)
	}
}

func TestHashFollowsCodeAndNotComments(t *testing.T) {
	hash := func(text string, flags ...string) string {
		programs, err := parse(text)
		require.NoError(t, err)
		return Hash(programs, PTX, flags)
	}
	assert.Equal(t, hash(example), hash("// a remark\n"+strings.TrimPrefix(example, "\ufeff")))
	assert.NotEqual(t, hash(example), hash(strings.Replace(example, "{}", "{ y[0] = f; }", 1)))
	assert.NotEqual(t, hash(example), hash(example, "-O"))
	assert.Equal(t, hash(example), hash(example+"targets ptx gfx11-generic;"))
}

func TestAnArchiveComesBackWhole(t *testing.T) {
	programs, err := parse(example + "targets ptx spirv;")
	require.NoError(t, err)
	want := Archive{programs[0].Entry(PTX): []byte("text"), "note": []byte("more")}
	var packed bytes.Buffer
	require.NoError(t, want.Write(&packed))
	got, err := ReadArchive(folder(map[string]string{ArchivePath("k"): packed.String()}), "k")
	require.NoError(t, err)
	assert.Equal(t, want, got)
	for _, target := range []Target{SPIRV, Metal} {
		_, err = got.Image(&programs[0], target)
		require.ErrorContains(t, err, "k_a was not built for "+string(target))
	}
	_, err = ReadArchive(folder(map[string]string{ArchivePath("k"): packed.String()[:40]}), "k")
	assert.Error(t, err)
}

func TestAChipTakesItsOwnTargetBeforeItsFamilys(t *testing.T) {
	for chip, want := range map[string]Target{
		"gfx90a": "gfx90a", "gfx1100": "gfx1100", "gfx1101": "gfx11-generic", "gfx1036": "gfx10-3-generic", "gfx1200": "gfx12-generic",
		"gfx1250": "", "gfx1010": "", "gfx950": "", "gfx11-generic": "", "ptx": "", "": "",
	} {
		assert.Equal(t, want, ForChip(chip), chip)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(example)
	f.Add("variants Q4_K F16_wide;\n#include <format>\n#include \"k.k\"\n")
	f.Fuzz(func(t *testing.T, text string) {
		programs, _ := parse(text)
		for _, p := range programs {
			assert.Contains(t, p.Source(Metal), "kernel void "+p.Name+"(")
		}
	})
}
