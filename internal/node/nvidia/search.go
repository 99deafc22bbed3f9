package nvidia

import (
	"bytes"
	"debug/elf"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// A directory that ends in /* stands for those in it.
var (
	libraryDirs = []string{
		"usr/lib64", "usr/lib/x86_64-linux-gnu", "usr/lib/aarch64-linux-gnu",
		"lib64", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu", "usr/lib", "lib",
		// Debian's, and those of Bottlerocket before it moved to usr/lib.
		"usr/lib/x86_64-linux-gnu/nvidia/current", "usr/lib/aarch64-linux-gnu/nvidia/current",
		"usr/lib/nvidia/tesla", "usr/lib/nvidia/tesla/*",
		".",
	}
	binaryDirs = []string{
		"usr/bin", "usr/sbin", "bin", "sbin", "usr/local/bin", "opt/bin",
		"usr/libexec/nvidia/tesla/bin", "usr/libexec/nvidia/tesla/bin/*",
	}
)

const linkerCache = "etc/ld.so.cache"

func usualLibraries(root string) []string {
	return slices.DeleteFunc(findFiles(root, libraryDirs, libraryName), is32Bit)
}

// cachedLibraries reads the paths from the string table of the root's linker
// cache. The toolkit's reader follows absolute links out of the root, and maps
// the file anew at each search without ever unmapping it.
func cachedLibraries(root string) []string {
	path, ok := resolveFile(root, linkerCache)
	if !ok {
		return nil
	}
	cache, _ := os.ReadFile(path)
	var dirs []string
	for text := range bytes.SplitSeq(cache, []byte{0}) {
		if dir, ok := bytes.CutSuffix(text, []byte("/"+libraryName)); ok {
			dirs = append(dirs, string(dir))
		}
	}
	return slices.DeleteFunc(findFiles(root, dirs, libraryName), is32Bit)
}

func is32Bit(library string) bool {
	file, err := os.Open(library)
	if err != nil {
		return false
	}
	defer file.Close()
	var ident [elf.EI_NIDENT]byte
	_, err = io.ReadFull(file, ident[:])
	return err == nil && elf.Class(ident[elf.EI_CLASS]) == elf.ELFCLASS32
}

func findFile(root string, dirs []string, name string) (string, bool) {
	if found := findFiles(root, dirs, name); len(found) > 0 {
		return found[0], true
	}
	return "", false
}

func findFiles(root string, dirs []string, name string) []string {
	var found []string
	for _, pattern := range dirs {
		for _, dir := range expand(root, pattern) {
			if path, ok := resolveFile(root, filepath.Join(dir, name)); ok {
				found = append(found, path)
			}
		}
	}
	return found
}

func expand(root, pattern string) []string {
	parent, ok := strings.CutSuffix(pattern, "/*")
	if !ok {
		return []string{pattern}
	}
	path, err := securejoin.SecureJoin(root, parent)
	if err != nil {
		return nil
	}
	entries, _ := os.ReadDir(path)
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(parent, entry.Name()))
		}
	}
	return dirs
}

// resolveFile follows links as the node would, and accepts regular files only.
func resolveFile(root, name string) (string, bool) {
	path, err := securejoin.SecureJoin(root, name)
	if err != nil {
		return "", false
	}
	info, err := os.Stat(path)
	return path, err == nil && info.Mode().IsRegular()
}
