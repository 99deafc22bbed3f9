package access

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

// Certificate is a plugin's own. Clients trust it because the node's GPUNode has it.
type Certificate struct {
	TLS tls.Certificate
	// PEM has no key.
	PEM string
}

// OpenCertificate returns the one in a file, so that clients know a plugin that
// has restarted. If the file has none for the node, it makes one.
func OpenCertificate(ctx context.Context, path, node string) (Certificate, error) {
	kept, _ := os.ReadFile(path) // Whatever is wrong with it, a new key mends it.
	if c, err := parse(kept); err == nil && c.TLS.Leaf.Subject.CommonName == node {
		return c, nil
	}
	made, err := generate(node)
	if err != nil {
		return Certificate{}, err
	}
	// A full disk must not cost the node its GPUs.
	if err := os.WriteFile(path, made, 0o600); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot keep the TLS key, so the next start makes another")
	}
	return parse(made)
}

func parse(both []byte) (Certificate, error) {
	pair, err := tls.X509KeyPair(both, both)
	if err != nil {
		return Certificate{}, err
	}
	return Certificate{TLS: pair, PEM: string(encode("CERTIFICATE", pair.Certificate[0]))}, nil
}

func generate(node string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: node}, DNSNames: []string{report.ServerName},
		// Trust ends when the GPUNode drops it, and depends on no clock. This is RFC 5280's date for no expiry.
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	secret, err := x509.MarshalECPrivateKey(key)
	return append(encode("CERTIFICATE", certificate), encode("EC PRIVATE KEY", secret)...), err
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
