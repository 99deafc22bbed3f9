package access

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

const (
	apiAudience = "api"
	here        = "192.0.2.1"
	readerToken = "reader " + report.Audience
)

// site is a Guard with an API server whose tokens read "USER AUDIENCE [ANYTHING]".
type site struct {
	t       *testing.T
	guard   *Guard
	api     *fake.Clientset
	clock   *clocktesting.FakeClock
	allowed []string
	outage  error
}

func newSite(t *testing.T) *site {
	s := &site{t: t, api: fake.NewClientset(), clock: clocktesting.NewFakeClock(time.Now()), allowed: []string{"reader", "scraper"}}
	// Audiences are as TokenReviewSpec and TokenReviewStatus describe them.
	s.api.PrependReactor("create", "tokenreviews", func(action clienttesting.Action) (bool, runtime.Object, error) {
		review := action.(clienttesting.CreateAction).GetObject().(*authenticationv1.TokenReview)
		wanted := append(review.Spec.Audiences, apiAudience)[0]
		if token := strings.Fields(review.Spec.Token); len(token) > 1 && (token[1] == wanted || token[1] == "unaware") {
			review.Status.Authenticated, review.Status.User.Username = true, token[0]
			if token[1] == wanted {
				review.Status.Audiences = []string{wanted}
			}
		}
		return true, review, s.outage
	})
	s.api.PrependReactor("create", "subjectaccessreviews", func(action clienttesting.Action) (bool, runtime.Object, error) {
		review := action.(clienttesting.CreateAction).GetObject().(*authorizationv1.SubjectAccessReview)
		review.Status.Allowed = slices.Contains(s.allowed, review.Spec.User) && *review.Spec.ResourceAttributes ==
			authorizationv1.ResourceAttributes{Verb: "get", Group: "kerf.dev", Resource: "gpunodes", Subresource: "usage", Name: "node"}
		return true, review, s.outage
	})
	s.guard = NewGuard(Reviewer{
		Tokens: s.api.AuthenticationV1().TokenReviews(), Access: s.api.AuthorizationV1().SubjectAccessReviews(), Node: "node", Scraper: "scraper",
	}, s.clock)
	return s
}

func (s *site) call(address, header, value string) int {
	request, answer := httptest.NewRequest(http.MethodGet, "/metrics", nil), httptest.NewRecorder()
	request.RemoteAddr = address + ":1"
	request.Header.Set(header, value)
	served := false
	s.guard.Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served = true })).ServeHTTP(answer, request)
	if served != (answer.Code == http.StatusOK) {
		s.t.Errorf("the status is %d, and served is %v", answer.Code, served)
	}
	return answer.Code
}

func (s *site) expect(address, token string, status, reviews int) {
	s.t.Helper()
	s.api.ClearActions()
	if got := s.call(address, report.TokenHeader, token); got != status || len(s.api.Actions()) != reviews {
		s.t.Errorf("%q got %d after %d reviews, want %d after %d", token, got, len(s.api.Actions()), status, reviews)
	}
}

func TestWhoIsAdmitted(t *testing.T) {
	for authorization, want := range map[string]int{
		"Bearer " + readerToken:            http.StatusOK,
		"bearer " + readerToken:            http.StatusOK,
		"Bearer scraper api":               http.StatusOK,
		"Bearer tenant " + report.Audience: http.StatusForbidden,
		"Bearer reader api":                http.StatusUnauthorized,
		"Bearer reader unaware":            http.StatusUnauthorized,
		"Bearer scraper vault":             http.StatusUnauthorized,
		"Basic " + readerToken:             http.StatusUnauthorized,
		"Bearer ":                          http.StatusUnauthorized,
	} {
		if got := newSite(t).call("127.0.0.1", "Authorization", authorization); got != want {
			t.Errorf("%q got %d, want %d", authorization, got, want)
		}
	}
}

func TestAGrantIsRememberedAndThenReviewed(t *testing.T) {
	s := newSite(t)
	s.expect(here, readerToken, http.StatusOK, 2)
	s.allowed = nil
	s.clock.Step(freshFor - time.Second)
	s.expect(here, readerToken, http.StatusOK, 0)
	s.expect(here, readerToken+" second", http.StatusOK, 1)
	s.clock.Step(time.Second)
	s.expect(here, readerToken+" second", http.StatusForbidden, 2)
	s.expect(here, readerToken, http.StatusForbidden, 2)
	s.outage = errors.New("connection refused")
	s.expect(here, readerToken, http.StatusServiceUnavailable, 1)
}

func TestAGrantOutlastsAnOutageForAnHour(t *testing.T) {
	s := newSite(t)
	s.expect(here, readerToken, http.StatusOK, 2)
	s.outage = errors.New("connection refused")
	s.clock.Step(time.Hour - time.Second)
	s.expect(here, readerToken, http.StatusOK, 1)
	s.expect(here, readerToken, http.StatusOK, 0)
	s.expect(here, readerToken+" second", http.StatusServiceUnavailable, 1)
	s.clock.Step(time.Second)
	s.expect(here, readerToken, http.StatusServiceUnavailable, 1)
	s.outage = nil
	s.expect(here, readerToken, http.StatusOK, 2)
}

func TestOnlyFailuresAreRationed(t *testing.T) {
	s := newSite(t)
	for range perAddress.burst {
		s.expect(here, "wrong", http.StatusUnauthorized, 2)
	}
	for range overall.burst {
		s.expect(here, "wrong", http.StatusTooManyRequests, 0)
	}
	s.expect("192.0.2.2", readerToken, http.StatusOK, 2)
	s.clock.Step(perAddress.every)
	for i := range mostGrants + 1 {
		s.expect(here, fmt.Sprint(readerToken, " ", i), http.StatusOK, 1)
	}
	if len(s.guard.grants) != mostGrants {
		t.Errorf("%d grants are kept", len(s.guard.grants))
	}

	s.clock.Step(freshFor)
	for i := range overall.burst {
		s.expect(fmt.Sprint("198.51.100.", i), "wrong", http.StatusUnauthorized, 2)
	}
	s.expect(here, "wrong", http.StatusTooManyRequests, 0)
	s.expect(here, fmt.Sprint(readerToken, " ", mostGrants), http.StatusOK, 2)
}
