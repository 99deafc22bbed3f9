package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/kerf-gpu/kerf/internal/node/podsync"
	"github.com/kerf-gpu/kerf/internal/node/prepare"
)

// callTimeout is under the kubelet's 45 s, so that it hears the cause and not
// only its own time-out.
const callTimeout = 38 * time.Second

// kubeletService answers the kubelet.
type kubeletService struct {
	healthStream
	preparer   *prepare.Preparer
	obstructed func() error
	prepared   func(*resourceapi.ResourceClaim, error)
	changed    func()
	podSync    *podsync.Requester
	metrics    *metrics

	registration atomic.Pointer[registerapi.RegistrationStatus]
	failures     *failures
	fail         context.CancelCauseFunc
}

// serve runs the sockets until ctx ends or one of them breaks.
func (s *kubeletService) serve(ctx context.Context, options Options, client kubernetes.Interface) error {
	if err := os.MkdirAll(options.registryDir(), 0o750); err != nil {
		return err
	}
	serving, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s.fail = fail
	helper, err := kubeletplugin.Start(serving, s,
		kubeletplugin.DriverName(options.DriverName),
		kubeletplugin.NodeName(options.NodeName),
		kubeletplugin.KubeClient(client),
		kubeletplugin.PluginDataDirectoryPath(options.pluginDir()),
		kubeletplugin.RegistrarDirectoryPath(options.registryDir()),
		// NVIDIA's driver has the default names, and each would unlink the other's.
		kubeletplugin.PluginSocket("kerf.sock"),
		kubeletplugin.RegistrarSocketFilename("kerf-"+options.DriverName+".sock"),
		kubeletplugin.Serialize(false),
		kubeletplugin.GRPCInterceptor(s.noteRegistration),
	)
	if err != nil {
		return fmt.Errorf("serve the kubelet: %w", err)
	}
	<-serving.Done()
	helper.Stop()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(serving)
}

// noteRegistration stands in for the helper's RegistrationStatus, which is not
// safe to call while the kubelet registers.
func (s *kubeletService) noteRegistration(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if status, ok := request.(*registerapi.RegistrationStatus); ok {
		s.registration.Store(status)
		s.podSync.Recovered()
		s.changed()
	}
	return next(ctx, request)
}

func (s *kubeletService) registered() error {
	switch status := s.registration.Load(); {
	case status == nil:
		return errors.New("the kubelet has not registered the plugin; check that kubeletDir is the kubelet's --root-dir")
	case !status.GetPluginRegistered():
		return fmt.Errorf("the kubelet refused the plugin: %s", status.GetError())
	default:
		return nil
	}
}

// PrepareResourceClaims prepares a pod's claims, each on its own.
func (s *kubeletService) PrepareResourceClaims(ctx context.Context, claims []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	return eachClaim(ctx, claims, func(ctx context.Context, claim *resourceapi.ResourceClaim) (types.UID, kubeletplugin.PrepareResult) {
		start := time.Now()
		devices, err := s.prepare(ctx, claim)
		s.metrics.prepareDuration.Observe(time.Since(start).Seconds())
		if err != nil {
			s.metrics.prepareErrors.Inc()
		}
		s.failures.note(claim, err)
		s.prepared(claim, err)
		s.changed()
		logResult(ctx, "Prepare", klog.KObj(claim), err)
		return claim.UID, kubeletplugin.PrepareResult{Devices: devices, Err: err}
	}), nil
}

// prepare takes no new claim while something else may hand out the same GPU.
func (s *kubeletService) prepare(ctx context.Context, claim *resourceapi.ResourceClaim) ([]kubeletplugin.Device, error) {
	if err := s.obstructed(); err != nil && !s.preparer.Specs.Has(string(claim.UID)) {
		return nil, err
	}
	return s.preparer.Prepare(ctx, claim)
}

// UnprepareResourceClaims releases a pod's claims, each on its own.
func (s *kubeletService) UnprepareResourceClaims(ctx context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	return eachClaim(ctx, claims, func(ctx context.Context, claim kubeletplugin.NamespacedObject) (types.UID, error) {
		err := s.preparer.Unprepare(ctx, string(claim.UID))
		if err != nil {
			s.metrics.unprepareErrors.Inc()
		}
		s.failures.forget(claim.UID)
		s.podSync.Released()
		s.changed()
		logResult(ctx, "Unprepare", klog.KRef(claim.Namespace, claim.Name), err)
		return claim.UID, err
	}), nil
}

// HandleError ends the plugin if a socket has failed.
func (s *kubeletService) HandleError(ctx context.Context, err error, message string) {
	if errors.Is(err, kubeletplugin.ErrRecoverable) {
		klog.FromContext(ctx).Error(err, message)
		return
	}
	s.fail(fmt.Errorf("%s: %w", message, err))
}

func eachClaim[C, R any](ctx context.Context, claims []C, handle func(context.Context, C) (types.UID, R)) map[types.UID]R {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var (
		group   sync.WaitGroup
		mu      sync.Mutex
		results = make(map[types.UID]R, len(claims))
	)
	for _, claim := range claims {
		group.Go(func() {
			uid, result := handle(ctx, claim)
			mu.Lock()
			defer mu.Unlock()
			results[uid] = result
		})
	}
	group.Wait()
	return results
}

func logResult(ctx context.Context, call string, claim klog.ObjectRef, err error) {
	if logger := klog.FromContext(ctx); err != nil {
		logger.Error(err, call+" failed", "claim", claim)
	} else {
		logger.V(1).Info(call+" succeeded", "claim", claim)
	}
}
