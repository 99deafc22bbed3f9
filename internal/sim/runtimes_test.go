package sim_test

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"golang.org/x/sync/errgroup"

	"github.com/kerf-gpu/kerf/internal/sim"
)

func TestTheHostKeepsItsPreemption(t *testing.T) {
	client, _ := newRig(t, "L4:1").start("spin")
	is(t, client.Wait(), nil)
}

// collectBesideABusyLoop returns only if the runtime can preempt the loop.
func collectBesideABusyLoop() {
	var spinning atomic.Bool
	go func() {
		for {
			spinning.Store(true)
		}
	}()
	for !spinning.Load() {
		runtime.Gosched()
	}
	runtime.GC()
}

func TestTheHostsThreadsCanEndUnderSignals(t *testing.T) {
	client, _ := newRig(t, "L4:1").start("threads")
	is(t, client.Wait(), nil)
}

func endThreadsUnderSignals(lib nvml.Interface) {
	for range 200 {
		threads := make(chan int)
		var signalling atomic.Bool
		go func() {
			runtime.LockOSThread()
			get(lib.DeviceGetCount())
			threads <- syscall.Gettid()
			for !signalling.Load() {
				runtime.Gosched()
			}
		}()
		// Signal the thread until it is gone. The main one never goes.
		for thread := <-threads; thread != os.Getpid() && syscall.Tgkill(os.Getpid(), thread, syscall.SIGCHLD) == nil; {
			signalling.Store(true)
		}
		signalling.Store(true)
	}
}

// Two Go runtimes share this process: the test's and the library's.
func TestTwoRuntimesUnderStress(t *testing.T) {
	const gpus, slots, rounds = 4, 7, 40
	r := newRig(t, "H100-80GB:4+mig")
	var group errgroup.Group
	repeat := func(work func() error) {
		group.Go(func() (err error) {
			for i := 0; i < rounds && err == nil; i++ {
				err = work()
			}
			return err
		})
	}
	for gpu := range gpus {
		device := r.device(gpu)
		for slot := range slots {
			repeat(func() error { return cycle(device, slot) })
		}
	}
	repeat(func() error { return exec.Command(r.SMI(), "-L").Run() })
	repeat(func() error {
		runtime.KeepAlive(make([]byte, 8<<20))
		runtime.GC()
		return nil
	})
	repeat(func() error {
		// A goroutine that ends while locked takes its thread with it.
		done := make(chan error)
		go func() {
			runtime.LockOSThread()
			get(r.DeviceGetCount())
			done <- recoverFromNil(nil)
		}()
		return <-done
	})
	r.Must(group.Wait())
	is(t, r.Changes(), gpus*slots*rounds*4)
}

// recoverFromNil checks that SIGSEGV still becomes a panic in the host.
func recoverFromNil(g *sim.GPU) (err error) {
	defer func() {
		if recover() != nil {
			err = nil
		}
	}()
	return fmt.Errorf("read %d through a nil pointer", g.Index)
}
