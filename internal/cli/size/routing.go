package size

import "errors"

// Routing says how a service's requests are spread over its replicas. It is a flag's value.
type Routing string

const (
	// Weighted gives each replica requests in proportion to its rate, so the rates of different sizes add up.
	Weighted Routing = "weighted"
	// Even gives each as many, as a Kubernetes Service does. A service then has one size.
	Even Routing = "even"
)

// Set refuses an unknown way.
func (r *Routing) Set(text string) error {
	if *r = Routing(text); *r != Weighted && *r != Even {
		return errors.New("choose weighted or even")
	}
	return nil
}

func (r *Routing) String() string { return string(*r) }

// Type names the value in a command's help.
func (r *Routing) Type() string { return "way" }
