// Package incluster sets up what the plugin, the controller and the scheduler have in common
// as programs: the way to the API server, logging and the garbage collector.
package incluster

import (
	"flag"
	"os"
	"runtime/debug"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/version"
)

// Config finds the API server as kubectl does, or from within a pod. It has no
// rate limit, which would queue a burst of pods: the server's own fairness applies.
func Config(program, kubeconfig string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.UserAgent, config.QPS = program+"/"+version.Version, -1
	return config, nil
}

// AddVerbosityFlag declares -v, and none of klog's other flags.
func AddVerbosityFlag(flags *pflag.FlagSet) {
	all := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(all)
	flags.AddGoFlag(all.Lookup("v"))
}

// SetGCPercent gives way to GOGC.
func SetGCPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}
