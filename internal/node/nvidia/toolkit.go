package nvidia

import (
	"fmt"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// borrowedSession lends the open session to nvcdi, which would start and end one around
// each call. That attaches every GPU, hung ones too, and races with go-nvml's
// look-up of symbols.
type borrowedSession struct {
	nvml.Interface
	driver *Driver
	// gpus holds a *gpu.GPU for each UUID that nvcdi may ask for.
	gpus sync.Map
}

func (*borrowedSession) Init() nvml.Return     { return nvml.SUCCESS }
func (*borrowedSession) Shutdown() nvml.Return { return nvml.SUCCESS }

func (b *borrowedSession) DeviceGetHandleByUUID(uuid string) (nvml.Device, nvml.Return) {
	g, ok := b.gpus.Load(uuid)
	if !ok {
		return nil, nvml.ERROR_NOT_FOUND
	}
	return b.driver.find(g.(*gpu.GPU))
}

// toolkitLogger passes on the toolkit's messages. Its warnings are mostly
// about optional files, so all are verbose output.
type toolkitLogger struct{ klog.Logger }

func (l toolkitLogger) Tracef(string, ...any)               {}
func (l toolkitLogger) Debugf(string, ...any)               {}
func (l toolkitLogger) Infof(format string, args ...any)    { l.Info(fmt.Sprintf(format, args...)) }
func (l toolkitLogger) Warningf(format string, args ...any) { l.Infof(format, args...) }
func (l toolkitLogger) Errorf(format string, args ...any)   { l.Infof(format, args...) }
