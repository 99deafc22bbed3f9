// Package access protects the port on which kerf-plugin serves usage, since that
// names tenants. It makes the port's certificate, and asks the API server who
// calls and whether they may.
package access

import (
	"context"
	"crypto/sha256"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

const (
	// A grant stands for freshFor, and for graceFor while the API server gives no verdict.
	freshFor, graceFor = 5 * time.Minute, time.Hour
	retryAfter         = 10 * time.Second
	reviewTimeout      = 5 * time.Second
	// renewalTimeout leaves the controller and kerf time to get their answer.
	renewalTimeout = time.Second
	mostGrants     = 256
)

// Guard admits the callers that Kubernetes allows to read a node's usage.
type Guard struct {
	reviewer Reviewer
	clock    clock.PassiveClock
	reviews  singleflight.Group

	mu sync.Mutex
	// grants has no refusals, with which any tenant could fill it.
	grants   map[digest]grant
	failures failures
}

type digest [sha256.Size]byte

type grant struct {
	user       identity
	given, due time.Time
}

// NewGuard returns a Guard that has admitted nobody yet.
func NewGuard(reviewer Reviewer, clock clock.PassiveClock) *Guard {
	return &Guard{reviewer: reviewer, clock: clock, grants: map[digest]grant{}, failures: failures{byAddress: map[string]time.Time{}}}
}

// Protect passes only admitted callers on to next.
func (g *Guard) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := g.admit(r)
		if err == nil {
			next.ServeHTTP(w, r)
			return
		}
		refused, ok := errors.AsType[refusal](err)
		if !ok {
			refused = errNoVerdict
		}
		if refused.status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		http.Error(w, refused.reason, refused.status)
	})
}

func (g *Guard) admit(r *http.Request) error {
	token := r.Header.Get(report.TokenHeader)
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); token == "" && strings.EqualFold(scheme, "Bearer") {
		token = bearer
	}
	if token = strings.TrimSpace(token); token == "" {
		return errUnknown
	}
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	key := digest(sha256.Sum256([]byte(token)))
	// Others may be waiting for this review, so it outlasts its caller.
	ctx := context.WithoutCancel(r.Context())
	_, err, _ := g.reviews.Do(string(key[:]), func() (any, error) {
		g.mu.Lock()
		old, known := g.grants[key]
		g.mu.Unlock()
		switch now := g.clock.Now(); {
		case !known || now.Sub(old.given) >= graceFor:
			return nil, g.admitNew(ctx, key, token, address)
		case now.Before(old.due):
			return nil, nil
		}
		return nil, g.renew(ctx, key, token, old)
	})
	return err
}

// admitNew counts a review as failed until it succeeds, which also bounds those in flight.
func (g *Guard) admitNew(ctx context.Context, key digest, token, address string) error {
	g.mu.Lock()
	allowed := g.failures.charge(address, g.clock.Now())
	g.mu.Unlock()
	if !allowed {
		return errTooMany
	}
	if err := g.review(ctx, key, token, reviewTimeout); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failures.refund(address)
	return nil
}

// renew is not rationed, so that a flood neither ends a grant nor prolongs one.
func (g *Guard) renew(ctx context.Context, key digest, token string, old grant) error {
	err := g.review(ctx, key, token, renewalTimeout)
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, refused := errors.AsType[refusal](err); refused {
		delete(g.grants, key)
		return err
	}
	if err != nil {
		old.due = g.clock.Now().Add(retryAfter)
		g.keep(key, old)
	}
	return nil
}

func (g *Guard) review(ctx context.Context, key digest, token string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	user, err := g.reviewer.authenticate(ctx, token)
	if err != nil {
		return err
	}
	// Each run of kerf brings a new token of the same account to every node.
	who := identify(user)
	given, authorized := g.lastAuthorized(who)
	if !authorized {
		if err := g.reviewer.authorize(ctx, user); err != nil {
			return err
		}
		given = g.clock.Now()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.keep(key, grant{user: who, given: given, due: given.Add(freshFor)})
	return nil
}

func (g *Guard) lastAuthorized(user identity) (time.Time, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, other := range g.grants {
		if other.user == user && g.clock.Since(other.given) < freshFor {
			return other.given, true
		}
	}
	return time.Time{}, false
}

// keep makes room at the cost of the grant that has been due the longest.
func (g *Guard) keep(key digest, kept grant) {
	if _, replaces := g.grants[key]; !replaces && len(g.grants) >= mostGrants {
		var oldest digest
		for k, other := range g.grants {
			if first, found := g.grants[oldest]; !found || other.due.Before(first.due) {
				oldest = k
			}
		}
		delete(g.grants, oldest)
	}
	g.grants[key] = kept
}
