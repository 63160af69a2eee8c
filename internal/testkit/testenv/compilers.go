package testenv

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// CXX returns the compiler that builds the stand-in drivers. It must be named, since the first build takes minutes.
func CXX(t testing.TB) string {
	t.Helper()
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		missing(t, "needs a stand-in driver, which runs on Linux on x86-64 only")
	}
	return locate(t, "JACQUARD_TEST_CXX", "the path of g++")
}

// CUDA returns the folder of conda-forge's CUDA packages: ptxas, cuobjdump, cuda.h and the stub of libcuda.
func CUDA(t testing.TB) string {
	t.Helper()
	return locate(t, "JACQUARD_TEST_CUDA", "the folder of the CUDA tools")
}

// HIP returns a folder with lib/libamdhip64.so.6 and include/hip.
func HIP(t testing.TB) string {
	t.Helper()
	return locate(t, "JACQUARD_TEST_HIP", "the folder of the HIP runtime and its headers")
}

// LLVMTool returns the path of one of LLVM's programs, such as llvm-objdump.
func LLVMTool(t testing.TB, name string) string {
	t.Helper()
	return program(t, "LLVM 19", name+"-19")
}

// Cache returns a folder that outlasts the test, for what is slow to build. It may be deleted between runs.
func Cache(t testing.TB, name string) string {
	t.Helper()
	root, err := os.UserCacheDir()
	if err != nil {
		return t.TempDir()
	}
	folder := filepath.Join(root, "jacquard-test", name)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	return folder
}

// Git returns the path of git.
func Git(t testing.TB) string {
	t.Helper()
	return program(t, "git", "git")
}
