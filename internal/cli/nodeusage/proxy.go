package nodeusage

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/fetch"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

var (
	errSamplingOff = errors.New(report.SamplingOff)
	errRefused     = errors.New("the plugin refuses the token of the ServiceAccount " + report.Reader + "; use the kerf of the chart's version")
	errUnreachable = errors.New("the API server cannot reach the plugin; run kerf doctor, and check that no firewall or NetworkPolicy blocks the plugin's port")
	errLate        = fmt.Errorf("no answer within %s; run kerf doctor, and check that no firewall or NetworkPolicy blocks the plugin's port", timeout)
)

type proxy struct {
	api   rest.Interface
	token string
}

// ask words its errors alike for all nodes, so that they can be grouped.
func (p proxy) ask(ctx context.Context, pod *corev1.Pod) (answer report.Node, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := p.api.Get().Namespace(pod.Namespace).Resource("pods").Name("https:"+pod.Name+":"+fetch.Port(pod)).SubResource("proxy").Suffix(report.Path).
		Param(report.ByParameter, report.ByClaim).SetHeader(report.TokenHeader, p.token).SetHeader("Accept", runtime.ContentTypeJSON).
		Throttle(nil).MaxRetries(0).Stream(ctx)
	if err == nil {
		defer body.Close()
		answer, err = fetch.Decode(body)
	}
	// What is not the API server's own Status is the plugin's text.
	said, byPlugin := apierrors.StatusCause(err, metav1.CauseTypeUnexpectedServerResponse)
	switch {
	case err == nil:
		return answer, nil
	case ctx.Err() != nil:
		return answer, errLate
	case byPlugin && apierrors.IsUnauthorized(err):
		return answer, errRefused
	case byPlugin && said.Message == report.SamplingOff:
		return answer, errSamplingOff
	case byPlugin:
		return answer, errors.New(said.Message)
	case apierrors.IsNotFound(err):
		return answer, errors.New(NotRunning)
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Code >= http.StatusInternalServerError {
		return answer, errUnreachable
	}
	return answer, err
}
