package autoscaling

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	pb "github.com/kerf-gpu/kerf/internal/controller/scaler/externalscaler"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func secret(t testing.TB, c *cluster.Cluster, namespace, name string) map[string][]byte {
	t.Helper()
	s, err := c.Client.CoreV1().Secrets(namespace).Get(t.Context(), name, metav1.GetOptions{})
	testcheck.Must(t, err)
	return s.Data
}

// kedaTLS holds the certificate that the controller has issued for KEDA.
func kedaTLS(t testing.TB, c *cluster.Cluster) *tls.Config {
	t.Helper()
	var (
		data map[string][]byte
		pair tls.Certificate
	)
	testcheck.Eventually(t, func() (err error) {
		data = secret(t, c, cluster.KEDANamespace, "kerf-scaler-client-tls")
		pair, err = tls.X509KeyPair(data["tls.crt"], data["tls.key"])
		return err
	})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(data["ca.crt"])
	return &tls.Config{ServerName: cluster.ScalerHost, RootCAs: roots, Certificates: []tls.Certificate{pair}}
}

func connect(t testing.TB, dial func(ctx context.Context, network, address string) (net.Conn, error), address string, config *tls.Config) pb.ExternalScalerClient {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithNoProxy(), grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return dial(ctx, "tcp", address) }))
	testcheck.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return pb.NewExternalScalerClient(conn)
}
