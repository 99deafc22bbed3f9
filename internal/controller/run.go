// Package controller is the program kerf-controller.
//
// On its leader, the planner writes the spec of each GPUNode, the reporter writes
// the status of each GPUPolicy, the evictor frees pods whose node cannot serve their
// claims, package faults evicts those on failed GPUs, quotas keeps the accounts, nodepools
// asks for nodes, and consolidation moves pods to pack GPUs.
// Every replica serves the admission webhooks and the KEDA scaler.
//
// The subcommands check-unused, unroute and clean-up are the chart's hooks.
package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/discovery"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	webhookadmission "sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/chart"
	"github.com/kerf-gpu/kerf/internal/controller/admission"
	"github.com/kerf-gpu/kerf/internal/controller/consolidation"
	"github.com/kerf-gpu/kerf/internal/controller/faults"
	"github.com/kerf-gpu/kerf/internal/controller/quotas"
	"github.com/kerf-gpu/kerf/internal/controller/sizes"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
	"github.com/kerf-gpu/kerf/internal/version"
)

const (
	// program also names the lease, and the source of Events.
	program       = "kerf-controller"
	renewDeadline = 10 * time.Second
)

// Options are the controller's flags.
type Options struct {
	DriverName string
	Fullname   chart.Fullname
	// Namespace holds the plugins and the lease, in which Identity names this replica.
	Namespace, Identity string
	Issue               IssueOptions
	// CertDir has the webhook's certificate, if it is not issued.
	CertDir                      string
	MetricsAddress, ProbeAddress string
	// ScalerCertDir has the scaler's.
	ScalerCertDir, ScalerAddress string
	UsageTokenFile               string
	Sizes                        sizing.Options
	Consolidation                consolidation.Options
	// TopologyLevels are the scheduler's.
	TopologyLevels []string
}

// Run serves until ctx ends or the lease is lost. The process must then exit,
// because another replica may lead at once.
func Run(ctx context.Context, options Options, config *rest.Config) error {
	options.Consolidation.Fullname, options.Consolidation.TopologyLevels = options.Fullname, options.TopologyLevels
	if err := options.Consolidation.Check(); err != nil {
		return err
	}
	issued, err := newKeepers(options, config)
	if err != nil {
		return err
	}
	mgr, err := newManager(options, config, issued.webhookServer(options.CertDir))
	if err != nil {
		return fmt.Errorf("start: %w; the API server must be reachable and have the chart's CRDs", err)
	}
	translator, err := newTranslator(mgr, options)
	if err != nil {
		return err
	}
	accounts, ready := quotas.New(options.DriverName, mgr.GetClient(), mgr.GetAPIReader()), healthz.Ping
	if options.Issue.Webhook || options.CertDir != "" {
		admission.Register(mgr, options.DriverName)
		mgr.GetWebhookServer().Register("/validate/allocations", accounts.Webhook(mgr))
		mgr.GetWebhookServer().Register("/mutate/pods", &webhook.Admission{Handler: translator})
		mgr.GetWebhookServer().Register("/mutate/unsized-pods", &webhook.Admission{Handler: webhookadmission.HandlerFunc(translator.HandleUnsized)})
		ready = mgr.GetWebhookServer().StartedChecker()
	}
	usage, err := addUsage(mgr, options)
	if err != nil {
		return err
	}
	policies := &compiler{driver: options.DriverName}
	if err := errors.Join(
		mgr.AddHealthzCheck("running", healthz.Ping),
		mgr.AddReadyzCheck("serving", ready),
		addPlanner(ctx, mgr, policies),
		addReporter(mgr, policies),
		addEvictor(mgr),
		addMPSRenewer(mgr, options.DriverName),
		faults.Add(ctx, mgr, options.DriverName, program),
		addInventory(mgr),
		addNodePools(mgr, options, policies, translator.Shares),
		accounts.AddCounter(mgr, hardwareChanged),
		mgr.Add(translator),
		translator.AddEvents(mgr, program),
		issued.addTo(mgr),
		addScaler(mgr, options, issued.scaler, usage),
		consolidation.Add(mgr, options.DriverName, options.Namespace, options.Consolidation, usage),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newTranslator(mgr manager.Manager, options Options) (*sizes.Translator, error) {
	info, err := discovery.NewDiscoveryClientForConfigOrDie(mgr.GetConfig()).ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("read the API server's version: %w", err)
	}
	return &sizes.Translator{
		Options: options.Sizes, Driver: options.DriverName, Shares: version.AccountsSoundly(info.GitVersion),
		Client: mgr.GetClient(), Server: mgr.GetAPIReader(),
	}, nil
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(clientscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	return scheme
}

func newManager(options Options, config *rest.Config, webhooks webhook.Server) (manager.Manager, error) {
	// Unlike the manager's own lock, this one needs no permission to write Events.
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, options.Namespace, program,
		resourcelock.ResourceLockConfig{Identity: options.Identity}, config, renewDeadline)
	if err != nil {
		return nil, err
	}
	return manager.New(config, manager.Options{
		Scheme:                              newScheme(),
		Cache:                               withMPSDaemonSet(cacheOptions(options.DriverName), options),
		LeaderElection:                      true,
		LeaderElectionID:                    program,
		LeaderElectionResourceLockInterface: lock,
		LeaderElectionReleaseOnCancel:       true,
		RenewDeadline:                       new(renewDeadline),
		Metrics:                             metrics.Options{BindAddress: options.MetricsAddress, SecureServing: true},
		HealthProbeBindAddress:              options.ProbeAddress,
		WebhookServer:                       webhooks,
	})
}
