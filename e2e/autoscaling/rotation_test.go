package autoscaling

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	rig "github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/e2e/harness"
	pb "github.com/kerf-gpu/kerf/internal/controller/scaler/externalscaler"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestBothReplicasServeKEDAWhileTheAuthorityRotates(t *testing.T) {
	r := rig.Start(t)
	manifests, err := r.Cluster.Helm(t.Context(), "template", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--kube-version=1.37.2",
		"--set", cluster.WithScaler, "--show-only=templates/controller-certificates.yaml")
	testcheck.Must(t, err)
	_, err = r.Cluster.Feed(t.Context(), "{apiVersion: v1, kind: Namespace, metadata: {name: keda}}", "create")
	testcheck.Must(t, err)
	_, err = r.Cluster.Feed(t.Context(), manifests, "apply", "--server-side", "--force-conflicts")
	testcheck.Must(t, err)
	token := filepath.Join(t.TempDir(), "token")
	testcheck.Must(t, os.WriteFile(token, []byte("unchecked"), 0o600))

	// An answer that names the wrong key has come through both sides' verification.
	ask := func(address string, config *tls.Config) error {
		ref := &pb.ScaledObjectRef{Namespace: "default", Name: "server", ScalerMetadata: map[string]string{"targetValu": "1"}}
		if _, err := connect(t, new(net.Dialer).DialContext, address, config).GetMetricSpec(t.Context(), ref); !strings.Contains(fmt.Sprint(err), "targetValu") {
			return fmt.Errorf("%s: %w", address, err)
		}
		return nil
	}
	addresses := []string{harness.FreeAddress(t).String(), harness.FreeAddress(t).String()}
	for _, address := range addresses {
		r.StartController(t, address, "--scaler-address="+address, "--keda-namespace="+cluster.KEDANamespace, "--usage-token-file="+token, "--certificate-lifetime=30s")
	}
	for _, address := range addresses {
		testcheck.Eventually(t, func() error { return ask(address, kedaTLS(t, r.Cluster)) })
	}
	authorities := sets.New[string]()
	testcheck.Eventually(t, func() error {
		for _, address := range addresses {
			config := kedaTLS(t, r.Cluster)
			testcheck.Must(t, ask(address, config))
			authorities.Insert(string(config.Certificates[0].Leaf.AuthorityKeyId))
		}
		if len(authorities) < 3 {
			return fmt.Errorf("only %d authorities have served", len(authorities))
		}
		return nil
	})
}
