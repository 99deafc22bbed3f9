package image

import (
	"archive/tar"
	"bytes"
	"maps"
	"os"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// tree is an image's filesystem, by absolute path.
type tree map[string]entry

type entry struct {
	kind    byte
	mode    int64
	content []byte
	target  string
}

func (t tree) add(name string, e entry) {
	t[name] = e
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		t[dir] = entry{kind: tar.TypeDir, mode: 0o755}
	}
}

func (t tree) addDir(name string, mode int64) {
	t.add(name, entry{kind: tar.TypeDir, mode: mode})
}

func (t tree) addText(name, text string) {
	t.add(name, entry{kind: tar.TypeReg, mode: 0o644, content: []byte(text)})
}

func (t tree) addLink(name, target string) {
	t.add(name, entry{kind: tar.TypeSymlink, mode: 0o777, target: target})
}

func (t tree) addExecutable(source, name string) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	t.add(name, entry{kind: tar.TypeReg, mode: 0o755, content: content})
	return nil
}

// entryOverhead is more than tar adds to a file, as header and padding.
const entryOverhead = 4 << 10

// layer packs the tree in name order and with no times, to be reproducible. It
// is not compressed, which would only slow an image that stays on this machine.
func (t tree) layer() (v1.Layer, error) {
	var archive bytes.Buffer
	size := 0
	for _, e := range t {
		size += len(e.content) + entryOverhead
	}
	archive.Grow(size)
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(t)) {
		e := t[name]
		header := &tar.Header{Name: name[1:], Typeflag: e.kind, Mode: e.mode, Linkname: e.target, Size: int64(len(e.content))}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.content); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return static.NewLayer(archive.Bytes(), types.DockerUncompressedLayer), nil
}

func (t tree) compressedLayer() (v1.Layer, error) {
	layer, err := t.layer()
	if err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(layer.Uncompressed, tarball.WithCompressedCaching)
}
