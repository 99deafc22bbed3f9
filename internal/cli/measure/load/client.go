package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"
)

const (
	excerptBytes = 200
	dialTimeout  = 10 * time.Second
)

// misdirectedError is an answer which says that the request is wrong.
type misdirectedError struct{ error }

// client keeps its connections from one step to the next.
type client struct {
	Request
	url       string
	transport *http.Transport
	sent      atomic.Uint64
}

func newClient(request Request, address string) *client {
	transport := &http.Transport{MaxIdleConnsPerHost: maxInFlight, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext}
	return &client{Request: request, url: "http://" + address + request.Path, transport: transport}
}

// send is a sender. Times count from when a request was due, so a delay in sending it is not hidden.
func (c *client) send(ctx context.Context, due []time.Duration, enough func(answer) bool) []answer {
	a := &attack{client: c, ctx: ctx, due: due, answers: make([]answer, len(due))}
	attacker := vegeta.NewAttacker(vegeta.Client(&http.Client{Transport: a}), vegeta.Workers(1), vegeta.MaxWorkers(maxInFlight))
	count := 0
	for result := range attacker.Attack(c.target, a, 0, "") {
		answer := &a.answers[result.Seq]
		if result.Error != "" {
			answer.err = misdirectedError{errors.New(result.Error)}
		}
		if count++; enough(*answer) || ctx.Err() != nil {
			attacker.Stop()
		}
	}
	return a.answers[:count]
}

func (c *client) target(target *vegeta.Target) error {
	*target = vegeta.Target{Method: c.Method, URL: c.url, Header: c.Header}
	if len(c.Bodies) > 0 {
		target.Body = c.Bodies[(c.sent.Add(1)-1)%uint64(len(c.Bodies))]
	}
	return nil
}

// attack is vegeta's pacer and transport for one step. It takes the times itself, as vegeta
// knows neither when a request was due nor what a token is.
type attack struct {
	*client
	ctx     context.Context
	due     []time.Duration
	began   time.Time
	answers []answer
}

func (a *attack) Pace(elapsed time.Duration, hits uint64) (wait time.Duration, stop bool) {
	if hits == 0 {
		a.began = time.Now().Add(-elapsed)
	}
	if hits == uint64(len(a.due)) {
		return 0, true
	}
	return a.due[hits] - elapsed, false
}

func (a *attack) Rate(time.Duration) float64 {
	return float64(len(a.due)) / a.due[len(a.due)-1].Seconds()
}

func (a *attack) RoundTrip(request *http.Request) (*http.Response, error) {
	seq, err := strconv.Atoi(request.Header.Get("X-Vegeta-Seq"))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(a.ctx, a.Timeout)
	defer cancel()
	due := a.began.Add(a.due[seq])
	result := answer{due: a.due[seq], sent: time.Since(due)}
	result.err = a.exchange(request.WithContext(ctx), func() { result.first = time.Since(due) })
	if result.whole = time.Since(due); !a.Stream {
		result.first = result.whole
	}
	if result.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		result.err = fmt.Errorf("no whole answer within %v", a.Timeout)
	}
	a.answers[seq] = result
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func (c *client) exchange(request *http.Request, firstToken func()) error {
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if code := response.StatusCode; code/100 != 2 {
		start, _ := io.ReadAll(io.LimitReader(response.Body, excerptBytes)) // The status says enough.
		err := fmt.Errorf("%s %s got %s", c.Method, request.URL.Path, excerpt(response.Status+" "+string(start)))
		if code < 500 && !slices.Contains([]int{http.StatusRequestTimeout, http.StatusTooManyRequests}, code) {
			return misdirectedError{err}
		}
		return err
	}
	if c.Stream {
		if kind := response.Header.Get("Content-Type"); !strings.HasPrefix(strings.ToLower(kind), "text/event-stream") {
			return misdirectedError{fmt.Errorf("the answer is %.60q, and not a stream of events", kind)}
		}
		if err := readStream(response.Body, firstToken); err != nil {
			return err
		}
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

func excerpt(text string) string {
	return strings.Join(strings.Fields(strings.ToValidUTF8(text[:min(len(text), excerptBytes)], "")), " ")
}
