package measure

import (
	"fmt"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/replica"
)

func (r *run) listShapes() (shapes []replica.Shape, err error) {
	batches, err := r.valuesOf(replica.BatchVariable, "--batches", r.Batches, measurements.MaxBatch)
	if err != nil {
		return nil, err
	}
	processes, err := r.valuesOf(replica.ProcessesVariable, "--processes", r.Processes, measurements.MaxProcesses)
	if err != nil {
		return nil, err
	}
	if count := len(r.Sizes) * len(batches) * len(processes); count > MaxShapes {
		return nil, fmt.Errorf("the sizes, batches and processes make %d tests, and the limit is %d; measure fewer at a time", count, MaxShapes)
	}
	for _, size := range r.Sizes {
		for _, batch := range batches {
			for _, count := range processes {
				shapes = append(shapes, replica.Shape{Size: size, Batch: batch, Processes: count})
			}
		}
	}
	return shapes, nil
}

// valuesOf refuses to vary what the server would never hear of, as the rows would differ only by chance.
func (r *run) valuesOf(variable, flag string, given []int, most int) ([]int, error) {
	pod := &r.Deployment.Spec.Template.Spec
	if len(given) > 1 && !replica.Mentions(pod, variable) {
		return nil, fmt.Errorf("%s has several values, but the Deployment %s never uses %s; write $(%[3]s) in its args, or list %[3]s in its env if the program reads it",
			flag, r.Deployment.Name, variable)
	}
	if len(given) > 0 {
		return given, nil
	}
	value := replica.OwnValue(pod, variable)
	if value < 1 || value > most {
		return nil, fmt.Errorf("the Deployment %s does not set %s to a number from 1 to %d; give %s", r.Deployment.Name, variable, most, flag)
	}
	return []int{value}, nil
}
