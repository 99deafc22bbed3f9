// Package nodecheck is the command kerf-plugin check: it tells whether Kerf can
// serve a node, and changes nothing on it.
package nodecheck

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/node/preflight"
	"github.com/kerf-gpu/kerf/internal/plural"
	"github.com/kerf-gpu/kerf/internal/version"
)

// Config says where to look.
type Config struct {
	Node preflight.Node
	// DriverRoot, if set, and HookPath are paths on the node.
	DriverRoot, HookPath string
	// Deadline is how long the driver, and then each GPU, may take to answer.
	Deadline time.Duration
}

// Run goes as far as the failures allow, and says what it left out.
func Run(ctx context.Context, config Config) *Report {
	r := &Report{KerfVersion: version.Version, Platform: runtime.GOOS + "/" + runtime.GOARCH, GPUs: []Board{}}
	if os.Geteuid() != 0 {
		r.add(Warned.of("user", "this is not root, as the plugin would be, so the driver may refuse some queries; run the check with sudo"))
	}
	root, err := nvidia.FindRoot(config.Node.HostRoot, config.DriverRoot)
	if err == nil {
		err = r.checkDriver(ctx, config, root)
	}
	if err != nil {
		r.add(Failed.of("driver", "%v", err), Unchecked.of("gpus", "the GPUs, their profiles, device nodes, CDI specs, samples and fabric, and MPS: all need the driver"))
	} else {
		r.add(checkMPS(ctx, root))
	}
	r.add(checkRuntime(ctx, config.Node))
	r.add(checkRivals(config.Node)...)
	r.add(Unchecked.of("changes", "switching MIG, carving, setting a time slice, starting MPS and running CUDA in a container: each would change the node"))
	r.CanServe = r.count(Failed) == 0
	return r
}

// session is an open driver.
type session struct {
	driver *nvidia.Driver
	editor *nvidia.Editor
	count  int
}

func open(config Config, root nvidia.Root) (s session, err error) {
	if s.driver, err = nvidia.Open(root); err != nil {
		return s, err
	}
	if s.count, err = s.driver.Count(); err == nil {
		s.editor, err = nvidia.NewEditor(s.driver, config.HookPath, klog.Background())
	}
	if err != nil {
		return s, errors.Join(err, s.driver.Close())
	}
	return s, nil
}

func (r *Report) checkDriver(ctx context.Context, config Config, root nvidia.Root) error {
	s, err := inTime(ctx, config.Deadline, func() (session, error) { return open(config, root) })
	if errors.Is(err, errNoAnswer) {
		return fmt.Errorf("%w; see the kernel's log, and reboot the node if it stays so", err)
	}
	if err != nil {
		return err
	}
	r.Driver = &Driver{Version: s.driver.Version(), Root: root.OnNode()}
	r.add(Passed.of("driver", "%s in %s", r.Driver.Version, r.Driver.Root))

	findings, errs := make([]finding, s.count), make([]error, s.count)
	var checks sync.WaitGroup
	for index := range s.count {
		checks.Go(func() {
			findings[index], errs[index] = inTime(ctx, config.Deadline, func() (finding, error) { return s.checkGPU(index) })
		})
	}
	checks.Wait()
	r.addFindings(findings, errs, root.PCIGPUs())
	// A call that hangs is still inside the library.
	if slices.ContainsFunc(errs, func(err error) bool { return errors.Is(err, errNoAnswer) }) {
		return nil
	}
	return s.driver.Close()
}

func (r *Report) addFindings(findings []finding, errs []error, onBus []string) {
	for index, found := range findings {
		if errs[index] != nil {
			found.results = []Result{Failed.of("gpus", "%v, so its other checks are void; see the kernel's log, and reset it or reboot the node", errs[index])}
		} else {
			r.GPUs = append(r.GPUs, found.board)
		}
		for _, result := range found.results {
			result.GPUs = []int{index}
			r.add(result)
		}
	}
	switch unlisted := len(onBus) - len(findings); {
	case unlisted > 0:
		r.add(Failed.of("gpus", "NVML lists %s, but the PCI bus has %d; see nvidia-smi and the kernel's log", plural.Count(len(findings), "GPU"), len(onBus)))
	case len(findings) == 0:
		r.add(Failed.of("gpus", "NVML lists no GPU; see nvidia-smi on the node"))
	}
}

var errNoAnswer = errors.New("NVML or nvidia-smi does not answer")

// inTime gives a call into the driver so long to answer.
func inTime[T any](ctx context.Context, deadline time.Duration, call func() (T, error)) (T, error) {
	late := fmt.Errorf("%w within %v", errNoAnswer, deadline)
	ctx, cancel := context.WithTimeoutCause(ctx, deadline, late)
	defer cancel()
	value, err := nvidia.Await(ctx, errNoAnswer, call)
	if errors.Is(err, late) {
		return value, late
	}
	return value, err
}
