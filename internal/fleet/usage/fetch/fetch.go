// Package fetch finds a node's plugin and asks it for its usage report,
// for the controller and the command line.
package fetch

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/kerf-gpu/kerf/internal/fleet/installed"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

const (
	byNode    = "node"
	timeout   = 2 * time.Second
	maxReport = 8 << 20
)

// Certificates returns the certificate that a node's GPUNode has for its plugin.
type Certificates func(ctx context.Context, node string) (pem string, err error)

// Client keeps the address of each plugin, and nothing of any other pod.
type Client struct {
	plugins      cache.SharedIndexInformer
	certificates Certificates
	tokenFile    string
	transport    http.RoundTripper
}

// NewClient returns a client that works while its Start runs. It lists and watches
// pods, which are those of Kerf's namespace. It reads tokenFile for each request.
func NewClient(pods typedcorev1.PodInterface, certificates Certificates, tokenFile string) (*Client, error) {
	plugins := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = installed.PluginLabels
			return pods.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = installed.PluginLabels
			return pods.Watch(ctx, options)
		},
	}, &corev1.Pod{}, 0, cache.Indexers{byNode: func(object any) ([]string, error) {
		return []string{object.(*plugin).node}, nil
	}})
	c := &Client{plugins: plugins, certificates: certificates, tokenFile: tokenFile}
	c.transport = &http.Transport{DialTLSContext: c.dial, IdleConnTimeout: time.Minute}
	return c, plugins.SetTransform(trim)
}

// Start follows the plugins' pods until ctx ends.
func (c *Client) Start(ctx context.Context) error {
	c.plugins.RunWithContext(ctx)
	return nil
}

// NeedLeaderElection makes a manager start the client on every replica.
func (*Client) NeedLeaderElection() bool { return false }

// Report returns what a node's plugin says of those pods, or of all if none is given.
func (c *Client) Report(ctx context.Context, node string, pods ...types.UID) (report.Node, error) {
	if _, err := c.address(node); err != nil {
		return report.Node{}, err
	}
	query := url.Values{}
	for _, uid := range pods {
		query.Add(report.PodParameter, string(uid))
	}
	usage, err := c.get(ctx, url.URL{Scheme: "https", Host: node, Path: report.Path, RawQuery: query.Encode()})
	if err != nil {
		return report.Node{}, fmt.Errorf("ask the kerf-plugin of %s: %w", node, err)
	}
	return usage, nil
}

// dial takes a node for a host, so that a connection serves only the node whose certificate it has shown.
func (c *Client) dial(ctx context.Context, network, hostPort string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	node, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	address, err := c.address(node)
	if err != nil {
		return nil, err
	}
	certificate, err := c.certificates(ctx, node)
	if err != nil {
		return nil, fmt.Errorf("find its certificate: %w", err)
	}
	config, err := Trusting(certificate)
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, network, address)
}

// Trusting accepts only the plugin whose GPUNode has that certificate.
func Trusting(certificate string) (*tls.Config, error) {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: report.ServerName, MinVersion: tls.VersionTLS13}
	if !config.RootCAs.AppendCertsFromPEM([]byte(certificate)) {
		return nil, errors.New("its GPUNode has no certificate yet; if that lasts, check the plugin's log")
	}
	return config, nil
}

func (c *Client) address(node string) (string, error) {
	if !c.plugins.HasSynced() {
		return "", errors.New("the controller has not yet listed the kerf-plugin pods")
	}
	plugins, err := c.plugins.GetIndexer().ByIndex(byNode, node)
	if err != nil {
		return "", err
	}
	for _, p := range plugins {
		if address := p.(*plugin).address; address != "" {
			return address, nil
		}
	}
	return "", fmt.Errorf("no kerf-plugin runs on %s, or it has yet to be upgraded", node)
}

func (c *Client) get(ctx context.Context, location url.URL) (usage report.Node, err error) {
	token, err := os.ReadFile(c.tokenFile)
	if err != nil {
		return usage, fmt.Errorf("read the usage token: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location.String(), http.NoBody)
	if err != nil {
		return usage, err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return usage, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 200)) // The status says enough without it.
		return usage, fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(reason)))
	}
	return Decode(response.Body)
}

// Decode reads a plugin's answer.
func Decode(body io.ReadCloser) (usage report.Node, err error) {
	err = json.NewDecoder(http.MaxBytesReader(nil, body, maxReport)).Decode(&usage)
	return usage, err
}

// plugin is what is kept of a plugin's pod.
type plugin struct {
	metav1.PartialObjectMetadata
	// address is empty unless the pod runs.
	node, address string
}

func trim(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	p := &plugin{node: pod.Spec.NodeName}
	p.Namespace, p.Name, p.ResourceVersion = pod.Namespace, pod.Name, pod.ResourceVersion
	if port := Port(pod); port != "" {
		p.address = net.JoinHostPort(pod.Status.PodIP, port)
	}
	return p, nil
}

// Port returns the one on which a plugin's pod answers, or "" unless it runs and serves TLS.
func Port(pod *corev1.Pod) string {
	// The address of a pod that has ended may be another's by now, who must not get the token.
	if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil || pod.Status.PodIP == "" {
		return ""
	}
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == report.PortName {
				return strconv.Itoa(int(port.ContainerPort))
			}
		}
	}
	return ""
}
