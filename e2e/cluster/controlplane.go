package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/kerf-gpu/kerf/e2e/machine"
)

const (
	controlPlaneName = "control-plane"
	etcdURL          = "http://127.0.0.1:2379"
	frontProxy       = "front-proxy"
	tokenSigningKey  = configDir + "service-account.key"
	admissionConfig  = configDir + "admission.yaml"
)

var administrators = []string{"system:masters"}

func (c *Cluster) startControlPlane(ctx context.Context, ca *authority) error {
	if err := c.enrollControlPlane(ca); err != nil {
		return err
	}
	socket, address, err := listenOnLoopback()
	if err != nil {
		return fmt.Errorf("open a loopback port for the API server: %w", err)
	}
	boot := machine.Boot{Init: c.tools.Init, Connect: c.createLAN, Listener: socket, ForwardTo: apiServerAddress}
	if err := errors.Join(c.controlPlane.Start(ctx, c.controlPlaneSpec(), boot), socket.Close()); err != nil {
		return err
	}
	if err := errors.Join(c.writeKubeconfig(ca, address), c.connect()); err != nil {
		return err
	}
	if err := await(ctx, "the API server", c.checkAPIServer); err != nil || c.config.APIServerOnly {
		return err
	}
	return await(ctx, "the controller manager", func(ctx context.Context) error {
		_, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) checkAPIServer(ctx context.Context) error {
	return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
}

func (c *Cluster) enrollControlPlane(ca *authority) error {
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	return errors.Join(
		c.controlPlane.WriteFile(tokenSigningKey, signingKey),
		c.controlPlane.WriteFile(admissionConfig, []byte(c.config.AdmissionConfig)),
		c.enrollFrontProxy(),
		ca.enroll(c.controlPlane, "kube-controller-manager", identity{user: "system:kube-controller-manager"}),
		ca.enroll(c.controlPlane, "kube-scheduler", identity{user: "system:kube-scheduler"}),
		// The API server is also the kubelets' client, for logs and exec.
		ca.enroll(c.controlPlane, "kube-apiserver", identity{
			user:     "kube-apiserver",
			groups:   administrators,
			dnsNames: []string{"kubernetes.default.svc"},
			ips:      []net.IP{loopbackIP, controlPlaneIP, apiServiceIP},
		}),
	)
}

// enrollFrontProxy lets the API server tell aggregated servers who is asking.
// The authority is apart, so that no other client can speak for a user.
func (c *Cluster) enrollFrontProxy() error {
	ca, err := newAuthority()
	if err != nil {
		return err
	}
	proxy, err := ca.issue(identity{user: frontProxy})
	if err != nil {
		return err
	}
	return errors.Join(
		c.controlPlane.WriteFile(configDir+frontProxy+"-ca.crt", ca.pem),
		c.controlPlane.WriteFile(configDir+frontProxy+".crt", proxy.cert),
		c.controlPlane.WriteFile(configDir+frontProxy+".key", proxy.key),
	)
}

func (c *Cluster) writeKubeconfig(ca *authority, address string) error {
	admin, err := ca.issue(identity{user: "admin", groups: administrators})
	if err != nil {
		return err
	}
	kubeconfig, err := ca.kubeconfig(address, admin)
	if err != nil {
		return err
	}
	return os.WriteFile(c.Kubeconfig(), kubeconfig, 0o600)
}

// listenOnLoopback returns a listening socket on a free port, and its address.
func listenOnLoopback() (*os.File, string, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopbackIP})
	if err != nil {
		return nil, "", err
	}
	socket, err := listener.File()
	return socket, listener.Addr().String(), errors.Join(err, listener.Close())
}

func (c *Cluster) controlPlaneSpec() machine.Spec {
	services := []machine.Service{etcd(), c.apiServer()}
	if !c.config.APIServerOnly {
		services = append(services, c.controllerManager(), c.scheduler())
	}
	return machine.Spec{
		Hostname: controlPlaneName,
		Binds:    c.tools.ControlPlane,
		// Drops what comes from a node that Disconnect has left no route to.
		Sysctls:  []machine.Sysctl{{Path: "net/ipv4/conf/all/rp_filter", Value: "1"}},
		Services: services,
		Detach:   c.config.Detach,
	}
}

func etcd() machine.Service {
	return machine.Service{Program: "etcd", Args: []string{
		"--data-dir=/var/lib/etcd",
		"--listen-client-urls=" + etcdURL,
		"--advertise-client-urls=" + etcdURL,
		"--listen-peer-urls=http://127.0.0.1:2380",
		"--unsafe-no-fsync", // The cluster does not outlive a crash of the host anyway.
		"--log-level=warn",
	}}
}

func (c *Cluster) apiServer() machine.Service {
	args := []string{
		"--etcd-servers=" + etcdURL,
		"--advertise-address=" + controlPlaneIP.String(),
		"--service-cluster-ip-range=" + serviceRange.String(),
		"--tls-cert-file=" + configDir + "kube-apiserver.crt",
		"--tls-private-key-file=" + configDir + "kube-apiserver.key",
		"--client-ca-file=" + configDir + "ca.crt",
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",
		"--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + tokenSigningKey,
		"--service-account-signing-key-file=" + tokenSigningKey,
		"--kubelet-certificate-authority=" + configDir + "ca.crt",
		"--kubelet-client-certificate=" + configDir + "kube-apiserver.crt",
		"--kubelet-client-key=" + configDir + "kube-apiserver.key",
		"--kubelet-preferred-address-types=InternalIP",
		"--proxy-client-cert-file=" + configDir + frontProxy + ".crt",
		"--proxy-client-key-file=" + configDir + frontProxy + ".key",
		"--requestheader-client-ca-file=" + configDir + frontProxy + "-ca.crt",
		"--requestheader-allowed-names=" + frontProxy,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		// No kube-proxy runs here, so webhooks are called at their endpoints.
		"--enable-aggregator-routing",
		c.config.featureGateFlag(),
	}
	if c.config.AdmissionConfig != "" {
		args = append(args, "--admission-control-config-file="+admissionConfig)
	}
	// These plugins wait for a controller that is not there.
	if len(c.Nodes) == 0 {
		args = append(args, "--disable-admission-plugins=TaintNodesByCondition")
	}
	if c.config.APIServerOnly {
		args = append(args, "--disable-admission-plugins=ServiceAccount")
	}
	return machine.Service{Program: "kube-apiserver", Args: append(args, c.config.APIServerFlags...)}
}

func (c *Cluster) controllerManager() machine.Service {
	controllers := "*"
	if len(c.Nodes) == 0 {
		controllers += ",-node-lifecycle-controller"
	}
	return c.controlLoop("kube-controller-manager", append([]string{
		"--controllers=" + controllers,
		"--use-service-account-credentials",
		"--service-account-private-key-file=" + tokenSigningKey,
		"--root-ca-file=" + configDir + "ca.crt",
		"--flex-volume-plugin-dir=/var/lib/flexvolume",
	}, c.config.ControllerManagerFlags...)...)
}

func (c *Cluster) scheduler() machine.Service { return c.controlLoop("kube-scheduler") }

func (c *Cluster) controlLoop(program string, args ...string) machine.Service {
	return machine.Service{Program: program, Args: append(args,
		"--kubeconfig="+configDir+program+".kubeconfig",
		"--kube-api-qps=200",
		"--kube-api-burst=400",
		"--leader-elect=false",
		"--secure-port=0",
		c.config.featureGateFlag(),
	)}
}
