package carve

import (
	"time"

	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// registrationGrace is how long a GPU may take to register once its last
// partition is gone. The driver asks Fabric Manager every 5 s.
const registrationGrace = 15 * time.Second

// fabricWatch tells a fabric in trouble from one that carving has held up: the
// driver suspends a GPU's registration for as long as it has partitions.
type fabricWatch struct {
	clock clock.PassiveClock
	// absent is set once the GPU has said that it has no fabric.
	absent bool
	// registered is the last reading that partitions cannot have influenced.
	registered bool
	state      gpu.Fabric
	// carved is when the GPU was last seen with partitions.
	carved time.Time
}

// read treats an error as no fabric, but asks again next time.
func (f *fabricWatch) read(hardware Hardware, layout gpu.Layout) {
	if f.absent {
		return
	}
	var err error
	f.state, err = hardware.Fabric()
	f.absent = err == nil && f.state == gpu.FabricNone && !layout.MIGEnabled
	if err == nil && (f.state != gpu.FabricWaiting || len(layout.Instances) == 0) {
		f.registered = f.state == gpu.FabricRegistered
	}
}

func (f *fabricWatch) see(layout gpu.Layout) {
	if len(layout.Instances) > 0 {
		f.carved = f.clock.Now()
	}
}

// needsEmptyGPU says that idle partitions would keep the GPU from ever registering.
func (f *fabricWatch) needsEmptyGPU() bool {
	return f.state == gpu.FabricWaiting && !f.registered
}

func (f *fabricWatch) inTrouble() bool {
	return f.state == gpu.FabricFailed || f.state == gpu.FabricWaiting && f.clock.Since(f.carved) > registrationGrace
}
