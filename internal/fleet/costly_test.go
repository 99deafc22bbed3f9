package fleet

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// loops is true after 10 to the power of depth steps.
func loops(depth int) string {
	return strings.Repeat("[0,1,2,3,4,5,6,7,8,9].all(i, ", depth) + "i >= 0" + strings.Repeat(")", depth)
}

func TestCostlySelectorsAreRefusedOnEitherPath(t *testing.T) {
	c := newCluster(t)
	c.publish("a", cardsOf(t, "H100-80GB:2"))
	c.update()
	many := want(1, "mig", "")
	for i := range 32 {
		many.Selectors = append(many.Selectors, selectors(fmt.Sprintf("%d >= 0 && %s", i, loops(2)))...)
	}
	for name, test := range map[string]struct {
		request request
		want    error
	}{
		"nested loops":               {want(1, "mig", loops(5)), TooCostly},
		"loops behind an identity":   {want(1, "mig", "a.index >= 0 && "+loops(5)), TooCostly},
		"loops whose error is moot":  {want(1, "mig", loops(5)+" || true"), TooCostly},
		"many that add up":           {many, TooCostly},
		"a huge exponent":            {want(1, "mig", `c.memory.isLessThan(quantity("1e999999999"))`), TooCostly},
		"one that is put together":   {want(1, "mig", `c.memory.isLessThan(quantity("1e9" + "99999999"))`), TooCostly},
		"a type that doubles":        {want(1, "mig", "[1]"+strings.Repeat(".map(x, {x: x})", 24)+".size() > 0"), TooCostly},
		"a loop over some sizes":     {want(1, "mig", `["10Gi", "20Gi"].exists(q, c.memory.isLessThan(quantity(q)))`), nil},
		"a long list":                {want(1, "mig", "a.parentUUID in ["+strings.Repeat(`"GPU-0", `, 250)+`""]`), nil},
		"a loop over all attributes": {want(1, "mig", `device.attributes.exists(d, device.attributes[d].exists(k, k == "profile"))`), nil},
	} {
		claims := []resourceapi.DeviceClaim{claim(test.request)}
		if _, err := c.fleet.Request(claims, classes{}); !errors.Is(err, test.want) {
			t.Errorf("%s: Request gives %v", name, err)
		}
		claims = []resourceapi.DeviceClaim{claim(want(1, "nic", ""), test.request)}
		if err := c.fleet.Vet(claims, classes{}); !errors.Is(err, test.want) {
			t.Errorf("%s: Vet gives %v", name, err)
		}
	}
}

func TestOnlySelectorsThatAreQuickOnAnyBoardAreLight(t *testing.T) {
	c := newCluster(t)
	c.publish("a", cardsOf(t, "H100-80GB:1"))
	for expression, heavy := range map[string]bool{
		`a.profile == "1g.10gb"`: false,
		`c.memory.compareTo(quantity("12Gi")) >= 0 && a.productName.lowerAscii().matches("^.*h100.*$")`: false,
		`cel.bind(g, device.attributes["gpu.nvidia.com"], g.profile in ["1g.10gb", "2g.20gb"])`:         false,
		`a.productName.contains("H100") || ` + loops(2):                                                 true,
	} {
		if got := c.request(claim(want(1, "mig", expression))).Needs[0].Selector.(placement.MaybeHeavy).Heavy(); got != heavy {
			t.Errorf("%s: heavy is %v", expression, got)
		}
	}
}

func TestWorkThatIsCutShortIsKept(t *testing.T) {
	c := newCluster(t)
	c.publish("a", cardsOf(t, "H100-80GB:8"))
	c.update()
	claims := []resourceapi.DeviceClaim{claim(want(1, "mig", "a.index == 3"))}
	// Two expressions, a board and eight GPUs, one step at a time.
	for tries := 1; tries <= 11; tries++ {
		steps := 0
		c.fleet.GiveUp = func() bool { steps++; return steps > 1 }
		if _, err := c.fleet.Request(claims, classes{}); tries < 11 && !errors.Is(err, OutOfTime) || tries == 11 && err != nil {
			t.Fatalf("try %d: %v", tries, err)
		}
	}
}
