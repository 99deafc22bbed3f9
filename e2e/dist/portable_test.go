package dist

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// Checking types finds what a compiler would refuse, in a fraction of its time. `make test-dist` compiles.
func TestKerfIsPortable(t *testing.T) {
	repo, err := cluster.RepoRoot()
	testcheck.Must(t, err)
	for _, platform := range []string{"darwin/arm64", "windows/amd64"} {
		system, architecture, _ := strings.Cut(platform, "/")
		loaded, err := packages.Load(&packages.Config{
			Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedSyntax | packages.NeedTypes,
			Dir:  repo, Env: append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+architecture),
		}, "./cmd/kerf")
		testcheck.Must(t, err)
		for p := range packages.Postorder(loaded) {
			for _, err := range p.Errors {
				t.Errorf("%s: %v", platform, err)
			}
		}
	}
}
