package plugin

import (
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"github.com/kerf-gpu/kerf/internal/chart"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/health"
	"github.com/kerf-gpu/kerf/internal/node/mps"
)

// Options configure the plugin.
type Options struct {
	DriverName string
	NodeName   string
	HostRoot   string
	DriverRoot string
	KubeletDir string
	Fullname   chart.Fullname

	CDIDir      string
	MPS         bool
	MPSDir      string
	HookBinary  string
	HTTPAddress string

	HTTPSAddress string
	Scraper      string

	ScanInterval    time.Duration
	GPUDeadline     time.Duration
	RetryFor        time.Duration
	CollectInterval time.Duration

	SampleInterval time.Duration
	DCGMNames      bool

	Health    health.Rules
	Preflight bool
}

// addNodeFlags declares the flags that every command shares.
func (o *Options) addNodeFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.DriverName, "driver-name", gpu.DefaultDriver, "name of the DRA driver")
	flags.StringVar(&o.NodeName, "node-name", "", "name of this node (default $NODE_NAME, then the host name)")
	flags.StringVar(&o.HostRoot, "host-root", "/", "where the node's root directory is mounted")
	flags.StringVar(&o.DriverRoot, "driver-root", "", "root of the NVIDIA driver on the node (default: search the usual places)")
	flags.StringVar(&o.KubeletDir, "kubelet-dir", "/var/lib/kubelet", "the kubelet's root directory, at the same path here as on the node")
	flags.DurationVar(&o.GPUDeadline, "gpu-deadline", 30*time.Second, "time after which a GPU that does not answer counts as hung")
}

func (o *Options) addServeFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.CDIDir, "cdi-dir", "/var/run/cdi", "where the container runtime reads CDI specs")
	flags.BoolVar(&o.MPS, "mps", true, "expect kerf-mps on the node, and report its absence")
	flags.StringVar(&o.MPSDir, "mps-dir", string(mps.DefaultDirectory), "the directory of kerf-mps, at the same path here as on the node")
	flags.StringVar(&o.HookBinary, "cdi-hook", "", "nvidia-cdi-hook to install on the node (default: the one beside this program)")
	flags.StringVar(&o.HTTPAddress, "http-address", ":8080", "address for /healthz and /readyz")
	flags.StringVar(&o.HTTPSAddress, "https-address", ":8443", "address for /metrics and /usage, over TLS")
	flags.StringVar(&o.Scraper, "scraper", "", "the one `user` whose token for /metrics and /usage may have the API server's audience")
	flags.DurationVar(&o.SampleInterval, "sample-interval", 5*time.Second, "time between samples of the GPUs' use, at most 10s; 0 for none")
	flags.BoolVar(&o.DCGMNames, "dcgm-names", false, "also export dcgm-exporter's metric names and labels")
	flags.DurationVar(&o.ScanInterval, "scan-interval", 10*time.Second, "time between looks at the GPUs")
	flags.DurationVar(&o.RetryFor, "retry-for", 30*time.Second, "how long Prepare keeps trying before it fails a claim")
	flags.DurationVar(&o.CollectInterval, "collect-interval", 5*time.Minute, "time between searches for abandoned claims")
	flags.Var(&o.Health.Table, "xids", "classes of XIDs that differ from the default: ignore, transient or reset")
	flags.DurationVar(&o.Health.Quiet, "xid-quiet", 2*time.Minute, "time without an XID after which its taint ends, unless the driver asks for a reset")
	o.Fullname.AddFlag(flags)
	flags.BoolVar(&o.Preflight, "preflight", true, "hand out no GPU beside another GPU allocator, or under a runtime without CDI")
}

func (o *Options) pluginDir() string {
	return filepath.Join(o.KubeletDir, "plugins", o.DriverName)
}

func (o *Options) registryDir() string {
	return filepath.Join(o.KubeletDir, "plugins_registry")
}

// stateDir keeps Kerf's files apart from those of NVIDIA's driver, which has
// the same plugin directory.
func (o *Options) stateDir() string {
	return filepath.Join(o.pluginDir(), "kerf")
}

func (o *Options) keyPath() string {
	return filepath.Join(o.stateDir(), "tls.pem")
}

func (o *Options) hookPath() string {
	return filepath.Join(o.stateDir(), hookName)
}
