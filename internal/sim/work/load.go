package work

import (
	"fmt"

	"github.com/spf13/pflag"
)

// Load is what a worker does on each of its devices, and reports as vLLM would.
type Load struct {
	Busy, MemoryBusy, TensorBusy int
	MemoryMiB                    int
	Waiting                      int
	KVCache                      float64
}

// AddFlags lets flags change the load. The HTTP endpoint takes the same names.
func (l *Load) AddFlags(flags *pflag.FlagSet) {
	flags.IntVar(&l.Busy, "busy", l.Busy, "how busy it keeps each device, in `percent`")
	flags.IntVar(&l.MemoryBusy, "memory-busy", l.MemoryBusy, "how busy it keeps the memory, in `percent`")
	flags.IntVar(&l.TensorBusy, "tensor-busy", l.TensorBusy, "how busy it keeps the tensor cores, in `percent`")
	flags.IntVar(&l.MemoryMiB, "memory", l.MemoryMiB, "the memory that it uses on each device, in `MiB`")
	flags.IntVar(&l.Waiting, "waiting", l.Waiting, "the `number` for vllm:num_requests_waiting")
	flags.Float64Var(&l.KVCache, "kv-cache", l.KVCache, "the `fraction` for vllm:kv_cache_usage_perc, from 0 to 1")
}

// check covers what the devices do not check themselves.
func (l *Load) check() error {
	if l.Waiting >= 0 && l.KVCache >= 0 && l.KVCache <= 1 {
		return nil
	}
	return fmt.Errorf("waiting must be 0 or more and kv-cache from 0 to 1, not %d and %g", l.Waiting, l.KVCache)
}
