package certificates

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// clockSkew is how far a peer's clock may be behind.
const clockSkew = time.Hour

// A generation is an authority with all that it will ever sign: its key is not kept.
type generation struct {
	authority      []byte
	server, client keyPair
}

// keyPair is in PEM.
type keyPair struct{ cert, key []byte }

func (p keyPair) parse() (tls.Certificate, error) { return tls.X509KeyPair(p.cert, p.key) }

func newGeneration(hosts []string, lifetime time.Duration) (generation, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return generation{}, err
	}
	now := time.Now()
	authority, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "kerf-ca", NotBefore: now.Add(-clockSkew)}, key)
	if err != nil {
		return generation{}, err
	}
	issue := func(name string, hosts []string, usage x509.ExtKeyUsage) (keyPair, error) {
		return sign(&x509.Certificate{
			Subject: pkix.Name{CommonName: name}, DNSNames: hosts, NotBefore: authority.NotBefore, NotAfter: now.Add(lifetime),
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{usage},
		}, authority, key)
	}
	server, serverErr := issue("server", hosts, x509.ExtKeyUsageServerAuth)
	client, clientErr := issue("client", nil, x509.ExtKeyUsageClientAuth)
	encoded, err := certutil.EncodeCertificates(authority)
	return generation{authority: encoded, server: server, client: client}, errors.Join(serverErr, clientErr, err)
}

func sign(template, authority *x509.Certificate, signer crypto.Signer) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority, key.Public(), signer)
	if err != nil {
		return keyPair{}, err
	}
	cert, certErr := certutil.EncodeCertificates(&x509.Certificate{Raw: der})
	encodedKey, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return keyPair{cert: cert, key: encodedKey}, errors.Join(certErr, keyErr)
}

// leaf returns the server's certificate, or nil if the generation is absent, damaged, expired or for another host.
func (g generation) leaf(host string) *x509.Certificate {
	server, serverErr := g.server.parse()
	_, clientErr := g.client.parse()
	roots, rootsErr := certutil.NewPoolFromBytes(g.authority)
	if errors.Join(serverErr, clientErr, rootsErr) != nil {
		return nil
	}
	if _, err := server.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); err != nil {
		return nil
	}
	return server.Leaf
}
