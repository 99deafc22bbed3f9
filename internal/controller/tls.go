package controller

import (
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/kerf-gpu/kerf/internal/controller/certificates"
)

// IssueOptions say for which servers the controller issues certificates itself.
type IssueOptions struct {
	Webhook bool
	// KEDANamespace is empty to issue none for the scaler.
	KEDANamespace string
	Lifetime      time.Duration
}

func (o *IssueOptions) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.Webhook, "webhook", false, "serve the webhook, with certificates that the controller issues")
	flags.StringVar(&o.KEDANamespace, "keda-namespace", "", "serve the scaler to the KEDA in this namespace, with certificates that the controller issues")
	flags.DurationVar(&o.Lifetime, "certificate-lifetime", 365*24*time.Hour, "how long those last; they and their authority are replaced every third of it")
}

// keepers are nil for a server that is off, or has its certificates in a directory.
type keepers struct{ webhook, scaler *certificates.Keeper }

func newKeepers(options Options, config *rest.Config) (k keepers, err error) {
	issue := options.Issue
	switch {
	case issue.Lifetime < certificates.MinLifetime || issue.Lifetime > certificates.MaxLifetime:
		return k, fmt.Errorf("--certificate-lifetime is %v: use %v to %v", issue.Lifetime, certificates.MinLifetime, certificates.MaxLifetime)
	case issue.Webhook && options.CertDir != "":
		return k, errors.New("give either --webhook or --cert-dir")
	case issue.KEDANamespace != "" && options.ScalerCertDir != "":
		return k, errors.New("give either --keda-namespace or --scaler-cert-dir")
	}
	api, err := kubernetes.NewForConfig(config)
	if err != nil {
		return k, err
	}
	service := func(part string) types.NamespacedName {
		return types.NamespacedName{Namespace: options.Namespace, Name: options.Fullname.Of(part)}
	}
	if issue.Webhook {
		k.webhook = certificates.New(api, service("webhook"), issue.Lifetime, certificates.Webhooks(api, options.Fullname.String())...)
	}
	if issue.KEDANamespace != "" {
		keda := certificates.ClientSecret(api, types.NamespacedName{Namespace: issue.KEDANamespace, Name: options.Fullname.Of("scaler-client-tls")})
		k.scaler = certificates.New(api, service("scaler"), issue.Lifetime, keda)
	}
	return k, nil
}

func (k keepers) addTo(mgr manager.Manager) (err error) {
	for _, keeper := range []*certificates.Keeper{k.webhook, k.scaler} {
		if keeper != nil {
			err = errors.Join(err, mgr.Add(keeper))
		}
	}
	return err
}

func (k keepers) webhookServer(certDir string) webhook.Server {
	options := webhook.Options{CertDir: certDir}
	if k.webhook != nil {
		options.TLSOpts = append(options.TLSOpts, func(config *tls.Config) { config.GetCertificate = k.webhook.Certificate })
	}
	return webhook.NewServer(options)
}
