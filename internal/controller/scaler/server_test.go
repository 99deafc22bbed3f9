package scaler

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	pb "github.com/kerf-gpu/kerf/internal/controller/scaler/externalscaler"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

// selfSigned writes a certificate that is its own authority.
func selfSigned(t *testing.T) (dir string, pair tls.Certificate) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	must(t, errors.Join(certErr, keyErr))
	dir = t.TempDir()
	cert := &pem.Block{Type: "CERTIFICATE", Bytes: der}
	for name, block := range map[string]*pem.Block{"ca.crt": cert, "tls.crt": cert, "tls.key": {Type: "PRIVATE KEY", Bytes: key}} {
		must(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
	pair, err = tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	must(t, err)
	return dir, pair
}

func TestServesOnlyClientsOfItsAuthority(t *testing.T) {
	w := newWorld(t, 1)
	w.add("a", busy(50))
	dir, own := selfSigned(t)
	_, foreign := selfSigned(t)
	server, err := Listen("127.0.0.1:0", CredentialsIn(dir), w.Scaler)
	must(t, err)
	stopped := make(chan error)
	go func() { stopped <- server.Start(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })

	roots := x509.NewCertPool()
	roots.AddCert(own.Leaf)
	with := func(pairs ...tls.Certificate) credentials.TransportCredentials {
		return credentials.NewTLS(&tls.Config{RootCAs: roots, Certificates: pairs})
	}
	connect := func(c credentials.TransportCredentials) pb.ExternalScalerClient {
		conn, err := grpc.NewClient(server.listener.Addr().String(), grpc.WithTransportCredentials(c))
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		return pb.NewExternalScalerClient(conn)
	}
	for name, c := range map[string]credentials.TransportCredentials{"no TLS": insecure.NewCredentials(), "no certificate": with(), "another's": with(foreign)} {
		if _, err := connect(c).GetMetricSpec(t.Context(), ref("")); status.Code(err) != codes.Unavailable {
			t.Errorf("%s: got %v", name, err)
		}
	}

	stream, err := connect(with(own)).StreamIsActive(t.Context(), ref("pollIntervalSeconds=3"))
	must(t, err)
	awaitPoll := func() {
		for !w.clock.HasWaiters() {
			runtime.Gosched()
		}
	}
	if first, err := stream.Recv(); err != nil || !first.GetResult() {
		t.Fatalf("at first: got %v, %v", first, err)
	}
	for _, devices := range [][]report.Device{{busy(70)}, {busy(0)}, nil} {
		awaitPoll()
		w.mutex.Lock()
		w.nodes["a"][0].Devices = devices
		w.mutex.Unlock()
		w.clock.Step(3 * time.Second)
	}
	if change, err := stream.Recv(); err != nil || change.GetResult() {
		t.Fatalf("once idle: got %v, %v", change, err)
	}
	if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
		t.Fatalf("with no sample: got %v", err)
	}
}
