package scaler

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	certutil "k8s.io/client-go/util/cert"

	pb "github.com/kerf-gpu/kerf/internal/controller/scaler/externalscaler"
)

// maxRequest is far more than any trigger's metadata.
const maxRequest = 64 << 10

// Server serves a scaler to those who have a certificate from its authority.
type Server struct {
	grpc     *grpc.Server
	listener net.Listener
}

// Credentials gives the server's certificate and its clients' authorities, for each connection anew.
type Credentials func() (tls.Certificate, *x509.CertPool, error)

// CredentialsIn reads a directory's tls.crt, tls.key and ca.crt.
func CredentialsIn(dir string) Credentials {
	return func() (tls.Certificate, *x509.CertPool, error) {
		certificate, certErr := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
		authorities, caErr := certutil.NewPool(filepath.Join(dir, "ca.crt"))
		if err := errors.Join(certErr, caErr); err != nil {
			return tls.Certificate{}, nil, fmt.Errorf("load the scaler's certificates: %w", err)
		}
		return certificate, authorities, nil
	}
}

// Listen opens the port.
func Listen(address string, current Credentials, scaler *Scaler) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("open the scaler's port: %w", err)
	}
	forClient := func(*tls.ClientHelloInfo) (*tls.Config, error) {
		certificate, authorities, err := current()
		return &tls.Config{
			MinVersion:   tls.VersionTLS13,
			Certificates: []tls.Certificate{certificate},
			ClientAuth:   tls.RequireAndVerifyClientCert,
			ClientCAs:    authorities,
		}, err
	}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(maxRequest), grpc.Creds(credentials.NewTLS(&tls.Config{GetConfigForClient: forClient})))
	pb.RegisterExternalScalerServer(server, scaler)
	return &Server{server, listener}, nil
}

// Start serves until ctx ends. It does not wait for calls then, because streams never end.
func (s *Server) Start(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	if err := s.grpc.Serve(s.listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// NeedLeaderElection makes a manager start the server on every replica.
func (*Server) NeedLeaderElection() bool { return false }
