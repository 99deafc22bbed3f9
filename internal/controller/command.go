package controller

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/incluster"
	"github.com/kerf-gpu/kerf/internal/version"
)

// gcPercent suits a heap that is mostly long-lived caches. GOGC overrides it.
const gcPercent = 50

// kubeconfigPath is empty inside a pod.
type kubeconfigPath string

func (k *kubeconfigPath) config() (*rest.Config, error) {
	config, err := incluster.Config(program, string(*k))
	if err != nil {
		return nil, fmt.Errorf("find the API server: %w; run in a pod, or pass --kubeconfig", err)
	}
	return config, nil
}

// withClient returns the RunE of a subcommand that talks to the API server.
func (k *kubeconfigPath) withClient(run func(*cobra.Command, client.Client) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		config, err := k.config()
		if err != nil {
			return err
		}
		api, err := client.New(config, client.Options{Scheme: newScheme()})
		if err != nil {
			return err
		}
		return run(command, api)
	}
}

// NewCommand returns the command line of kerf-controller.
func NewCommand() *cobra.Command {
	var (
		options    Options
		kubeconfig kubeconfigPath
	)
	command := &cobra.Command{
		Use:          program,
		Short:        "Turn GPUPolicies and allocated claims into a plan for each node, consolidate, and serve admission and the KEDA scaler",
		Version:      version.Version,
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			log.SetLogger(klog.Background())
			incluster.SetGCPercent(gcPercent)
			config, err := kubeconfig.config()
			if err != nil {
				return err
			}
			return Run(command.Context(), options, config)
		},
	}
	command.CompletionOptions.DisableDefaultCmd = true
	command.AddCommand(&cobra.Command{
		Use:   "check-unused",
		Short: "Fail if any claim holds a device of the driver, so that it is not safe to uninstall",
		Args:  cobra.NoArgs,
		RunE: kubeconfig.withClient(func(command *cobra.Command, api client.Client) error {
			return checkUnused(command.Context(), api, options.DriverName)
		}),
	}, newUnrouteCommand(&kubeconfig, &options), newCleanUpCommand(&kubeconfig, &options), newStandInCommand())
	flags := command.Flags()
	command.PersistentFlags().StringVar((*string)(&kubeconfig), "kubeconfig", "", "kubeconfig to use outside a pod")
	command.PersistentFlags().StringVar(&options.DriverName, "driver-name", gpu.DefaultDriver, "name of the DRA driver")
	options.Fullname.AddFlag(command.PersistentFlags())
	flags.StringVar(&options.Namespace, "namespace", "kerf-system", "namespace of the plugins and of the leader's lease")
	flags.StringVar(&options.Identity, "identity", string(uuid.NewUUID()), "this replica's name in the lease, which no other may share")
	flags.Lookup("identity").DefValue = "random"
	flags.StringVar(&options.CertDir, "cert-dir", "", "serve the webhook, with the tls.crt and tls.key in this directory")
	flags.StringVar(&options.MetricsAddress, "metrics-address", ":8080", "address of /metrics, over TLS; 0 for none")
	flags.StringVar(&options.ProbeAddress, "probe-address", ":8081", "address of /healthz and /readyz; 0 for none")
	flags.StringVar(&options.ScalerCertDir, "scaler-cert-dir", "", "serve the KEDA scaler, with the tls.crt, the tls.key and the clients' ca.crt in this directory")
	flags.StringVar(&options.ScalerAddress, "scaler-address", ":6000", "address of the KEDA scaler")
	flags.StringVar(&options.UsageTokenFile, "usage-token-file", "", "file with a token for the plugins' /usage, of the audience "+report.Audience)
	flags.BoolVar(&options.Sizes.HAMi, "read-hami", true, "turn HAMi's limits and annotations into claims")
	flags.BoolVar(&options.Sizes.KAI, "read-kai", true, "turn KAI's annotations into claims")
	flags.StringSliceVar(&options.Sizes.ReplacedSchedulers, "replaced-schedulers", nil, "schedulers that no longer run, whose pods go to the default one")
	flags.StringSliceVar(&options.TopologyLevels, "topology-levels", gangs.DefaultLevels, "node labels by which gangs are placed, the widest first")
	flags.Lookup("topology-levels").DefValue = "the zone, the large clouds' labels and " + gangs.CliqueLabel
	options.Issue.addFlags(flags)
	options.Consolidation.AddFlags(flags)
	incluster.AddVerbosityFlag(flags)
	return command
}

func newUnrouteCommand(kubeconfig *kubeconfigPath, options *Options) *cobra.Command {
	var ifUnused bool
	command := &cobra.Command{
		Use:   "unroute",
		Short: "Stop routing new pods to kerf-scheduler, and list those that still wait for it",
		Args:  cobra.NoArgs,
		RunE: kubeconfig.withClient(func(command *cobra.Command, api client.Client) error {
			if ifUnused {
				if err := checkUnused(command.Context(), api, options.DriverName); err != nil {
					return err
				}
			}
			return unroute(command.Context(), api, options.Fullname, command.OutOrStdout())
		}),
	}
	command.Flags().BoolVar(&ifUnused, "if-unused", false, "fail, and change nothing, where check-unused would fail")
	return command
}

func newCleanUpCommand(kubeconfig *kubeconfigPath, options *Options) *cobra.Command {
	var namespace string
	command := &cobra.Command{
		Use:   "clean-up",
		Short: "Delete what Kerf's programs have left in the cluster, once they are uninstalled",
		Args:  cobra.NoArgs,
		RunE: kubeconfig.withClient(func(command *cobra.Command, api client.Client) error {
			return cleanUp(command.Context(), api, options.DriverName, namespace, options.Fullname)
		}),
	}
	command.Flags().StringVar(&namespace, "namespace", "kerf-system", "namespace in which Kerf was installed")
	return command
}
