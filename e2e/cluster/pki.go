package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/kerf-gpu/kerf/e2e/machine"
)

// configDir holds a machine's credentials and configuration files.
const configDir = "/var/lib/kubernetes/"

// authority signs all of a cluster's certificates. Its key is never stored.
type authority struct {
	key  *ecdsa.PrivateKey
	cert *x509.Certificate
	pem  []byte
}

// identity is who a certificate says that its holder is, as client or server.
type identity struct {
	user     string
	groups   []string
	dnsNames []string
	ips      []net.IP
}

type credential struct {
	cert, key []byte
}

func newAuthority() (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	cert, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "kerf-local-ca"}, key)
	if err != nil {
		return nil, fmt.Errorf("create the certificate authority: %w", err)
	}
	pem, err := certutil.EncodeCertificates(cert)
	return &authority{key: key, cert: cert, pem: pem}, err
}

func (a *authority) issue(id identity) (credential, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return credential{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: id.user, Organization: id.groups},
		DNSNames:    id.dnsNames,
		IPAddresses: id.ips,
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    a.cert.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}, a.cert, key.Public(), a.key)
	if err != nil {
		return credential{}, fmt.Errorf("sign a certificate for %s: %w", id.user, err)
	}
	certPEM, certErr := certutil.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return credential{cert: certPEM, key: keyPEM}, errors.Join(certErr, keyErr)
}

func (a *authority) kubeconfig(server string, user credential) ([]byte, error) {
	const name = "kerf-local"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://" + server, CertificateAuthorityData: a.pem}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: user.cert, ClientKeyData: user.key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}

// enroll gives a program on a machine PROGRAM.crt, PROGRAM.key and
// PROGRAM.kubeconfig in configDir, beside ca.crt.
func (a *authority) enroll(m machine.Machine, program string, id identity) error {
	user, err := a.issue(id)
	if err != nil {
		return err
	}
	kubeconfig, err := a.kubeconfig(apiServerAddress, user)
	if err != nil {
		return err
	}
	return errors.Join(
		m.WriteFile(configDir+"ca.crt", a.pem),
		m.WriteFile(configDir+program+".crt", user.cert),
		m.WriteFile(configDir+program+".key", user.key),
		m.WriteFile(configDir+program+".kubeconfig", kubeconfig),
	)
}
