package access

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestANodeKeepsItsOwnCertificate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tls.pem")
	open := func(path, node string) string {
		c, err := OpenCertificate(t.Context(), path, node)
		testcheck.Must(t, err)
		if strings.Count(c.PEM, "-----BEGIN ") != 1 || !strings.HasPrefix(c.PEM, "-----BEGIN CERTIFICATE") {
			t.Errorf("it would publish %s", c.PEM)
		}
		return c.PEM
	}
	first := open(path, "a")
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Error(info, err)
	}
	if open(path, "a") != first {
		t.Error("a restart changes the certificate")
	}
	if open(path, "b") == first {
		t.Error("a node made from another's disk has its key")
	}
	testcheck.Must(t, os.Truncate(path, 100))
	if mended := open(path, "b"); open(path, "b") != mended {
		t.Error("a torn file is not replaced")
	}
	open(filepath.Join(path, "unwritable"), "a")
}
