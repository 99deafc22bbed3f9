package scaler

import (
	"context"
	"crypto/tls"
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

// Listen takes tls.crt and tls.key from certDir, and the clients' authority from its ca.crt.
func Listen(address, certDir string, scaler *Scaler) (*Server, error) {
	certificate, certErr := tls.LoadX509KeyPair(filepath.Join(certDir, "tls.crt"), filepath.Join(certDir, "tls.key"))
	authority, caErr := certutil.NewPool(filepath.Join(certDir, "ca.crt"))
	if err := errors.Join(certErr, caErr); err != nil {
		return nil, fmt.Errorf("load the scaler's certificates: %w", err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("open the scaler's port: %w", err)
	}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(maxRequest), grpc.Creds(credentials.NewTLS(&tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{certificate},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    authority,
	})))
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
