package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // Kubeconfigs that kubectl accepts may name it.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/version"
)

// cluster is the one that kubectl's flags and the kubeconfig name.
type cluster struct {
	driver    string
	overrides clientcmd.ConfigOverrides
	loader    clientcmd.ClientConfig
	// host is set once a command has asked for a connection.
	host string
}

func (c *cluster) addFlags(root *cobra.Command) {
	flags, rules := root.PersistentFlags(), clientcmd.NewDefaultClientConfigLoadingRules()
	flags.StringVar(&rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file")
	flags.StringVar(&c.driver, "driver-name", gpu.DefaultDriver, "Name of the DRA driver, if the chart was given another")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&c.overrides, flags, names)
	c.loader = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides)

	completeFlag(root, clientcmd.FlagContext, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		config, _ := c.loader.RawConfig() // A broken kubeconfig has no contexts to offer.
		return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
	completeFlag(root, clientcmd.FlagNamespace, c.complete(func(ctx context.Context, client kubernetes.Interface) ([]string, error) {
		return listNames(ctx, client.CoreV1().Namespaces().List)
	}))
}

func (c *cluster) restConfig() (*rest.Config, error) {
	config, err := c.loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or give --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	// The API server's own fairness rules do the limiting.
	config.QPS, config.UserAgent, config.WarningHandler = -1, "kerf/"+version.Version, rest.NoWarnings{}
	c.host = config.Host
	return config, nil
}

func (c *cluster) client() (kubernetes.Interface, error) {
	config, err := c.restConfig()
	if err != nil {
		return nil, err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return kubernetes.NewForConfig(config)
}

// namespace is that of -n, or else of the kubeconfig's context.
func (c *cluster) namespace() (string, error) {
	namespace, _, err := c.loader.Namespace()
	if clientcmd.IsEmptyConfig(err) {
		return metav1.NamespaceDefault, nil
	}
	return namespace, err
}

// namespaceFlag is empty unless -n was given.
func (c *cluster) namespaceFlag() string { return c.overrides.Context.Namespace }

// withRemedy rewords the errors that any call to the API server may end in.
func (c *cluster) withRemedy(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok && c.host != "" && strings.Contains(failed.URL, strings.TrimSuffix(c.host, "/")+"/") {
		return fmt.Errorf("cannot reach the API server at %s: %w; check the network, and --context or --kubeconfig", c.host, failed.Err)
	}
	status, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server at %s does not accept your credentials; log in again, or choose another --context", c.host)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w; ask the cluster's administrator for that permission", err)
	case ok && apierrors.IsNotFound(err) && (status.ErrStatus.Details == nil || status.ErrStatus.Details.Name == ""):
		return fmt.Errorf("the server at %s lacks an API that Kerf needs, such as resource.k8s.io/v1; use Kubernetes 1.34 or later", c.host)
	}
	return err
}

// complete offers the names that a list returns, and none if it fails.
func (c *cluster) complete(list func(context.Context, kubernetes.Interface) ([]string, error)) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		client, err := c.client()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		names, _ := list(ctx, client) // A shell has no place for the error.
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func listNames[List runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error)) (names []string, err error) {
	err = snapshot.Each(ctx, list, metav1.ListOptions{}, func(item runtime.Object) { names = append(names, item.(metav1.Object).GetName()) })
	return names, err
}

func listNodeNames(ctx context.Context, client kubernetes.Interface) ([]string, error) {
	return listNames(ctx, client.CoreV1().Nodes().List)
}

const completionTimeout = 3 * time.Second

func completeFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, complete))
}

func choices(values ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
}
