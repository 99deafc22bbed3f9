// Package measure load-tests one replica of a Deployment at each of several sizes.
package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/cli/measure/load"
	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/replica"
)

// MaxShapes is the most combinations of size, batch and processes in one run.
const MaxShapes = 200

// Request says what to measure, and how.
type Request struct {
	Driver     string
	Deployment *appsv1.Deployment
	Sizes      []measurements.Size
	// Batches and Processes default to what the Deployment has.
	Batches, Processes []int
	// Board, Port and GeneratorImage are looked for if they are empty.
	Board          string
	Port           int
	GeneratorImage string
	Plan           load.Plan
	// SameNamespace runs beside the Deployment, for a pod that needs what cannot be copied.
	SameNamespace bool
	// ScheduleTimeout is for a pod to get a node, and StartTimeout for it to be ready then.
	ScheduleTimeout, StartTimeout time.Duration
	// File is the measurements file.
	File string
	// Price returns that of a GPU for an hour, or nil.
	Price    func(node, product string) (*float64, error)
	Observer Observer
}

// Observer is told how a run goes.
type Observer interface {
	// Note is something to keep on the screen.
	Note(text string)
	// Doing is the activity on the shape after the first done, of all.
	Doing(done, all int, activity string)
}

// shapeError ends the test of one shape, and lets the others go on.
type shapeError struct{ error }

func (e shapeError) Unwrap() error { return e.error }

func shapeErrorf(format string, args ...any) error { return shapeError{fmt.Errorf(format, args...)} }

type run struct {
	Request
	client  kubernetes.Interface
	shapes  []replica.Shape
	board   board
	scratch *scratch
	report  *Report
	// pullSecrets are those of the ServiceAccount that stayed behind.
	pullSecrets []corev1.LocalObjectReference
	// claimTemplates are the names of those created.
	claimTemplates []string
}

// Run saves each shape as soon as it is measured. It removes what it created, also when the context
// ends. After an error, the report is nil or has the shapes that were finished.
func Run(ctx context.Context, client kubernetes.Interface, request Request) (_ *Report, err error) {
	r := &run{Request: request, client: client}
	model, err := r.prepare(ctx)
	if err != nil {
		return nil, err
	}
	needs, err := r.gather(ctx, &model.Spec)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.removeScratch(ctx)) }()
	if err := r.createScratch(ctx, needs); err != nil {
		return nil, err
	}
	for _, shape := range r.shapes {
		result, err := r.measure(ctx, shape)
		if failed, ok := errors.AsType[shapeError](err); ok && ctx.Err() == nil {
			result.Problem = failed.Error()
		} else if err != nil {
			return r.report, err
		}
		r.report.Results = append(r.report.Results, result)
		r.Observer.Note(result.summary())
		if err := r.save(result); err != nil {
			return r.report, err
		}
	}
	return r.report, nil
}

// prepare finds every mistake that it can before anything is created. It returns a pod like those that will run.
func (r *run) prepare(ctx context.Context) (model *corev1.Pod, err error) {
	r.scratch, r.Port = newScratch(r.Deployment.Namespace, r.SameNamespace), cmp.Or(r.Port, portOf(&r.Deployment.Spec.Template.Spec))
	if model, _, err = r.replicaPod(r.scratch.id, replica.Shape{Size: r.Sizes[0]}); err != nil {
		return nil, err
	}
	if r.Port == 0 {
		return nil, fmt.Errorf("the Deployment %s does not say at which port it serves; give --port", r.Deployment.Name)
	}
	if r.shapes, err = r.listShapes(); err != nil {
		return nil, err
	}
	if r.board, err = r.chooseBoard(ctx); err != nil {
		return nil, err
	}
	if err := r.checkFile(); err != nil {
		return nil, err
	}
	if _, err := r.Price("", r.board.product); err != nil {
		return nil, err
	}
	if r.GeneratorImage == "" {
		if r.GeneratorImage, err = pluginImage(ctx, r.client); err != nil {
			return nil, err
		}
	}
	objective := r.Plan.Objective
	r.report = &Report{
		Service: r.Deployment.Name, Namespace: r.Deployment.Namespace, Board: r.board.product, File: r.File,
		Objective: Objective{objective.Latency.Seconds() * 1000, objective.Whole.Seconds() * 1000, objective.Percentile, r.Plan.Request.Stream},
		Simulated: slices.ContainsFunc(model.Spec.Containers, func(c corev1.Container) bool {
			return strings.Contains(strings.Join(slices.Concat(c.Command, c.Args), " "), "kerf-sim ")
		}),
		Results: []Result{},
	}
	return model, nil
}

func (r *run) doing(shape replica.Shape, activity string) {
	r.Observer.Doing(len(r.report.Results), len(r.shapes), Result{Size: shape.Size, Batch: shape.Batch, Processes: shape.Processes}.Label()+": "+activity)
}

func (r *run) measure(ctx context.Context, shape replica.Shape) (result Result, err error) {
	result = Result{Size: shape.Size, Batch: shape.Batch, Processes: shape.Processes, Steps: []load.Step{}}
	if err := r.board.check(shape.Size); err != nil {
		return result, err
	}
	// The last replica may hold the only GPU.
	if err := r.removePods(ctx); err != nil {
		return result, err
	}
	r.doing(shape, "starting")
	shape.Driver, shape.Product = r.Driver, r.board.product
	server, err := r.startReplica(ctx, fmt.Sprintf("%s-%d", r.scratch.id, len(r.report.Results)+1), shape)
	if err != nil {
		return result, err
	}
	tariff, err := r.tariffOf(ctx, server)
	if err != nil {
		return result, err
	}
	if result.Node, result.GPUFraction = server.Spec.NodeName, tariff.Fraction; tariff.Model != r.board.product {
		return result, shapeErrorf("it was given %s, and not %s; keep the Deployment to one board with a nodeSelector", tariff.Model, r.board.product)
	}
	price, err := r.Price(result.Node, tariff.Model)
	if err != nil {
		return result, err
	}
	r.doing(shape, "warming up")
	outcome, err := r.generate(ctx, server, func(steps []load.Step) {
		last := steps[len(steps)-1]
		result.Steps = steps
		r.doing(shape, fmt.Sprintf("step %d, %.0f a second, %s", len(steps), math.Ceil(last.OfferedPerSecond), last.Verdict))
	})
	if err == nil {
		err = result.conclude(outcome, price)
	}
	return result, err
}
