package controller

import (
	"context"
	"errors"

	"k8s.io/client-go/dynamic"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/certificates"
	"github.com/kerf-gpu/kerf/internal/controller/scaler"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/fetch"
)

func addScaler(mgr manager.Manager, options Options, keeper *certificates.Keeper, usage *fetch.Client) error {
	var credentials scaler.Credentials
	switch {
	case keeper != nil:
		credentials = keeper.Credentials
	case options.ScalerCertDir != "":
		credentials = scaler.CredentialsIn(options.ScalerCertDir)
		if _, _, err := credentials(); err != nil {
			return err
		}
	default:
		return nil
	}
	if usage == nil {
		return errors.New("the scaler needs --usage-token-file, to ask the plugins")
	}
	objects, objectsErr := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	core, coreErr := typedcorev1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err := errors.Join(objectsErr, coreErr); err != nil {
		return err
	}
	service := scaler.New(objects, core, usage, mgr.GetEventRecorder(program), clock.RealClock{})
	server, err := scaler.Listen(options.ScalerAddress, credentials, service)
	if err != nil {
		return err
	}
	return mgr.Add(server)
}

// addUsage returns nil if there is no token with which to ask the plugins.
func addUsage(mgr manager.Manager, options Options) (*fetch.Client, error) {
	if options.UsageTokenFile == "" {
		return nil, nil
	}
	core, err := typedcorev1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	certificates := func(ctx context.Context, name string) (string, error) {
		var node v1alpha1.GPUNode
		err := mgr.GetClient().Get(ctx, client.ObjectKey{Name: name}, &node)
		return node.Status.Plugin.Certificate, err
	}
	usage, err := fetch.NewClient(core.Pods(options.Namespace), certificates, options.UsageTokenFile)
	if err != nil {
		return nil, err
	}
	return usage, mgr.Add(usage)
}
