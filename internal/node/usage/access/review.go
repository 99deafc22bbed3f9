package access

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

// refusal is a verdict against a caller, as opposed to a failure to get one.
type refusal struct {
	status int
	reason string
}

func (r refusal) Error() string { return r.reason }

var (
	errUnknown   = refusal{http.StatusUnauthorized, "send a ServiceAccount's token for the audience " + report.Audience + " as a bearer token"}
	errTooMany   = refusal{http.StatusTooManyRequests, "too many tokens have failed their review; try again in a few seconds"}
	errNoVerdict = refusal{http.StatusServiceUnavailable, "the API server did not review the token; check the plugin's log"}
)

// Reviewer asks the API server about callers.
type Reviewer struct {
	Tokens authenticationclient.TokenReviewInterface
	Access authorizationclient.SubjectAccessReviewInterface
	Node   string
	// Scraper is the one user whose token may be the API server's own, since a PodMonitor
	// can send no other kind. For anybody else, that would hand its rights to every node.
	Scraper string
}

func (r Reviewer) authenticate(ctx context.Context, token string) (authenticationv1.UserInfo, error) {
	status, err := r.reviewToken(ctx, token, report.Audience)
	// An authenticator that ignores audiences answers with the API server's.
	if err != nil || status.Authenticated && slices.Contains(status.Audiences, report.Audience) {
		return status.User, err
	}
	if r.Scraper != "" {
		if status, err = r.reviewToken(ctx, token); err != nil || status.Authenticated && status.User.Username == r.Scraper {
			return status.User, err
		}
	}
	return authenticationv1.UserInfo{}, errUnknown
}

func (r Reviewer) reviewToken(ctx context.Context, token string, audiences ...string) (authenticationv1.TokenReviewStatus, error) {
	review, err := r.Tokens.Create(ctx, &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: audiences}}, metav1.CreateOptions{})
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot review a caller's token")
		return authenticationv1.TokenReviewStatus{}, err
	}
	return review.Status, nil
}

func (r Reviewer) authorize(ctx context.Context, user authenticationv1.UserInfo) error {
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "get", Group: v1alpha1.GroupVersion.Group, Resource: "gpunodes", Subresource: "usage", Name: r.Node,
		},
	}
	for key, values := range user.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	review, err := r.Access.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot review a caller's rights", "user", user.Username)
		return err
	}
	if !review.Status.Allowed {
		return refusal{http.StatusForbidden, fmt.Sprintf("%s may not get gpunodes/usage; bind the ClusterRole %s to it", user.Username, report.Reader)}
	}
	return nil
}

// identity is what RBAC decides by.
type identity string

func identify(user authenticationv1.UserInfo) identity {
	return identity(fmt.Sprintf("%q %q %q", user.Username, user.UID, user.Groups))
}
