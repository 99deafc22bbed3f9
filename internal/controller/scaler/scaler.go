// Package scaler is the external scaler that kerf-controller serves to KEDA. It
// reports the load on a ScaledObject's own pods.
package scaler

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"

	pb "github.com/kerf-gpu/kerf/internal/controller/scaler/externalscaler"
)

const (
	// KEDA follows each GetMetrics with an IsActive, and one reading serves both.
	reuseFor    = 500 * time.Millisecond
	maxReadings = 1024
	// readTimeout is for a caller that sets no deadline.
	readTimeout = 10 * time.Second
)

// Scaler is KEDA's ExternalScaler service.
type Scaler struct {
	pb.UnimplementedExternalScalerServer

	finder   finder
	usage    Usage
	recorder events.EventRecorder
	clock    clock.Clock
	recent   *cache.LRUExpireCache
}

// New returns a scaler that reads ScaledObjects and their targets through objects.
func New(objects dynamic.Interface, pods typedcorev1.PodsGetter, usage Usage, recorder events.EventRecorder, clock clock.Clock) *Scaler {
	return &Scaler{
		finder: finder{objects, pods}, usage: usage, recorder: recorder,
		clock: clock, recent: cache.NewLRUExpireCacheWithClock(maxReadings, clock),
	}
}

// question is one trigger of one ScaledObject.
type question struct {
	object types.NamespacedName
	trigger
}

func (q question) fail(code codes.Code, err error) error {
	if err == nil {
		return nil
	}
	return status.Errorf(code, "ScaledObject %s: %v", q.object, err)
}

// GetMetricSpec gives the name of the metric, and its target for one replica.
func (s *Scaler) GetMetricSpec(ctx context.Context, ref *pb.ScaledObjectRef) (*pb.GetMetricSpecResponse, error) {
	q, err := s.parse(ctx, ref)
	if err != nil {
		return nil, err
	}
	spec := &pb.MetricSpec{MetricName: q.name, TargetSize: int64(math.Ceil(q.target)), TargetSizeFloat: q.target}
	return &pb.GetMetricSpecResponse{MetricSpecs: []*pb.MetricSpec{spec}}, nil
}

// GetMetrics gives the sum over the pods.
func (s *Scaler) GetMetrics(ctx context.Context, request *pb.GetMetricsRequest) (*pb.GetMetricsResponse, error) {
	q, err := s.parse(ctx, request.GetScaledObjectRef())
	if err != nil {
		return nil, err
	}
	value, given, err := s.read(ctx, q).answer(q.target)
	if err != nil {
		return nil, q.fail(codes.Unavailable, err)
	}
	if !given {
		// Unlike an error, this does not count towards the ScaledObject's fallback.
		return &pb.GetMetricsResponse{}, nil
	}
	metric := &pb.MetricValue{MetricName: q.name, MetricValue: int64(math.Round(value)), MetricValueFloat: value}
	return &pb.GetMetricsResponse{MetricValues: []*pb.MetricValue{metric}}, nil
}

// IsActive says whether the sum is above the activation threshold.
func (s *Scaler) IsActive(ctx context.Context, ref *pb.ScaledObjectRef) (*pb.IsActiveResponse, error) {
	q, err := s.parse(ctx, ref)
	if err != nil {
		return nil, err
	}
	active, err := s.read(ctx, q).active(q.activation)
	return &pb.IsActiveResponse{Result: active}, q.fail(codes.Unavailable, err)
}

// StreamIsActive sends the activity, and then each change. Missing data ends the
// stream with its error, and KEDA opens another.
func (s *Scaler) StreamIsActive(ref *pb.ScaledObjectRef, stream grpc.ServerStreamingServer[pb.IsActiveResponse]) error {
	ctx := stream.Context()
	q, err := s.parse(ctx, ref)
	if err != nil {
		return err
	}
	var sent *pb.IsActiveResponse
	for {
		active, err := s.read(ctx, q).active(q.activation)
		if err != nil {
			return q.fail(codes.Unavailable, err)
		}
		if sent == nil || sent.Result != active {
			sent = &pb.IsActiveResponse{Result: active}
			if err := stream.Send(sent); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-s.clock.After(q.poll):
		}
	}
}

func (s *Scaler) parse(ctx context.Context, ref *pb.ScaledObjectRef) (q question, err error) {
	q.object = types.NamespacedName{Namespace: ref.GetNamespace(), Name: ref.GetName()}
	if q.object.Namespace == "" || q.object.Name == "" {
		return q, status.Error(codes.InvalidArgument, "the request needs the namespace and name of a ScaledObject")
	}
	if q.trigger, err = parseTrigger(ref.GetScalerMetadata()); err != nil {
		// KEDA puts this error only in its own log, which a tenant cannot read.
		if object, missing := s.finder.scaledObject(ctx, q.object); missing == nil {
			s.recorder.Eventf(object, nil, corev1.EventTypeWarning, "InvalidTrigger", "Scale", "%.900v", err)
		}
	}
	return q, q.fail(codes.InvalidArgument, err)
}

func (s *Scaler) read(ctx context.Context, q question) reading {
	if recent, ok := s.recent.Get(q); ok {
		return recent.(reading)
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	w, err := s.finder.find(ctx, q.object)
	if err != nil {
		return reading{gap: err}
	}
	started := w.started()
	var samples []sample
	if metrics[q.metric].series != "" {
		samples = sampleVLLM(ctx, q.trigger, started)
	} else {
		samples = sampleDevices(ctx, s.usage, q.trigger, started)
	}
	r := newReading(w, metrics[q.metric], samples, s.clock.Now())
	if ctx.Err() == nil {
		s.recent.Add(q, r, reuseFor)
	}
	return r
}
