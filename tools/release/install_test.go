package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

const (
	modulePath = "github.com/jacquard/jacquard"
	tag        = "v0.0.1"
)

// plainGit has none of the user's settings, and reaches nothing but folders.
func plainGit() []string {
	return []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}
}

func fileURL(name string) string { return "file:///" + strings.TrimPrefix(filepath.ToSlash(name), "/") }

// publish commits the checkout as it stands to a new repository, tags it, and returns its URL.
func publish(t *testing.T) string {
	t.Helper()
	git, root, repository := testenv.Git(t), testenv.Root(t), t.TempDir()
	run(t, repository, plainGit(), git, "init", "--quiet", "--bare")
	for _, args := range [][]string{{"add", "--all"}, {"commit", "--quiet", "--message", "Release"}, {"tag", tag}} {
		run(t, root, plainGit(), git, slices.Concat([]string{
			"--git-dir", repository, "--work-tree", root, "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "gc.auto=0", "-c", "maintenance.auto=false",
		}, args)...)
	}
	return fileURL(repository)
}

// fromGit has Go take this module from a repository, as docs/install.md shows, and
// all others from what it has downloaded before. They go to a cache of the test's own.
func fromGit(t *testing.T, url string) []string {
	t.Helper()
	downloads := filepath.Join(strings.TrimSpace(run(t, "", nil, "go", "env", "GOMODCACHE")), "cache", "download")
	return append(plainGit(),
		"GOPRIVATE="+modulePath, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url."+url+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+modulePath,
		"GOPROXY="+fileURL(downloads), "GONOPROXY="+modulePath, "GOSUMDB=off", "GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw", "GOWORK=off", "CGO_ENABLED=0",
	)
}

// Go refuses a module that is too large or has an odd file name, and silently drops links and inner modules.
func TestTheModuleFromGitHasAllThatInstallingNeeds(t *testing.T) {
	t.Parallel()
	var download struct{ Dir, GoMod string }
	require.NoError(t, json.Unmarshal([]byte(run(t, t.TempDir(), fromGit(t, publish(t)), "go", "mod", "download", "-json", modulePath+"@"+tag)), &download))

	var directives struct{ Require, Replace, Exclude []any }
	require.NoError(t, json.Unmarshal([]byte(run(t, "", nil, "go", "mod", "edit", "-json", download.GoMod)), &directives))
	assert.NotEmpty(t, directives.Require)
	assert.Empty(t, slices.Concat(directives.Replace, directives.Exclude), "go install refuses a module that has these")

	const format = `{{if .Module}}{{if .Module.Main}}{{.ImportPath}} {{.GoFiles}} {{.IgnoredGoFiles}} {{.SFiles}} {{.EmbedFiles}}{{end}}{{end}}`
	list := append([]string{"list", "-buildvcs=false", "-deps", "-f", format}, commandPackages()...)
	files := run(t, testenv.Root(t), nil, "go", list...)
	assert.Contains(t, files, "matrix.hcl")
	assert.Equal(t, files, run(t, download.Dir, []string{"GOPROXY=off", "GOWORK=off"}, "go", list...))
}

func TestGoInstallFromGitRunsAModel(t *testing.T) {
	if !*afresh {
		t.Skip("compiles every dependency again; pass -afresh")
	}
	run(t, testenv.Root(t), nil, "go", "mod", "download")
	bin := t.TempDir()
	run(t, t.TempDir(), append(fromGit(t, publish(t)), "GOBIN="+bin),
		"go", "install", "-trimpath", modulePath+"/cmd/jacquard@latest", modulePath+"/cmd/resolve@latest")
	checkInstalled(t, bin, tag)
}
