// Package doctor does the work of kerf doctor: it finds what keeps Kerf from working
// in a cluster. It reads the API server once, and then runs its checks on what it
// read. What happens on a node it learns from the plugin's notices in the GPUNode.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/fleet/installed"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// Severity is how much a finding matters.
type Severity string

// The severities, from the least.
const (
	OK Severity = "ok"
	// Note is worth knowing, and needs no action.
	Note Severity = "note"
	// Warning costs a feature, or may become a problem.
	Warning Severity = "warning"
	// Unchecked could be anything, as something could not be read.
	Unchecked Severity = "unchecked"
	// Problem keeps some pods from their GPUs, or an installed program from its job.
	Problem Severity = "problem"
)

func (s Severity) rank() int {
	return slices.Index([]Severity{OK, Note, Warning, Unchecked, Problem}, s)
}

func worse(a, b Severity) Severity {
	if b.rank() > a.rank() {
		return b
	}
	return a
}

// Report is the outcome of all checks.
type Report struct {
	// Status is the worst of the checks'.
	Status Severity `json:"status"`
	Checks []Check  `json:"checks"`
}

// Check is the outcome of one.
type Check struct {
	Name string `json:"name"`
	// Status is the worst of the findings' severities.
	Status Severity `json:"status"`
	// Passed says what was seen, unless there is a finding worse than a note.
	Passed   string    `json:"passed,omitempty"`
	Findings []Finding `json:"findings"`
}

// Finding is one thing that was seen, on however many nodes.
type Finding struct {
	Severity Severity `json:"severity"`
	// Reason names the kind of finding, for scripts.
	Reason string `json:"reason"`
	Seen   string `json:"seen"`
	Remedy string `json:"remedy"`
	// Command is for the first of the nodes, if it concerns one.
	Command string `json:"command,omitempty"`
	Nodes   []Node `json:"nodes"`
}

// Node is where something was seen.
type Node struct {
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
}

// checks each return what to say if they find nothing.
var checks = []struct {
	name string
	run  func(*cluster, *Check) (passed string)
}{
	{"version", checkVersions},
	{"gates", checkGates},
	{"cdi", checkCDI},
	{"driver-root", checkDriver},
	{"rivals", checkRivals},
	{"plugins", checkPlugins},
	{"gpus", checkGPUs},
	{"slices", checkSlices},
	{"classes", checkClasses},
	{"components", checkComponents},
	{"rollouts", checkRollouts},
	{"schedulers", checkSchedulers},
	{"consolidation", checkConsolidation},
	{"quotas", checkQuotas},
	{"evictions", checkEvictions},
	{"node-pools", checkNodePools},
	{"cloud", checkCloud},
}

// Examine fails only if the API server does not answer at all. own is kerf's version.
func Examine(ctx context.Context, client kubernetes.Interface, driver, own string) (*Report, error) {
	c, err := read(ctx, client, driver)
	if err != nil {
		return nil, err
	}
	c.own = own
	return c.judge(), nil
}

func (c *cluster) judge() *Report {
	c.findHosts()
	report := &Report{Status: OK}
	for _, step := range checks {
		check := Check{Name: step.name, Status: OK, Findings: []Finding{}}
		passed := step.run(c, &check)
		if check.Status.rank() <= Note.rank() {
			check.Passed = passed
		}
		slices.SortStableFunc(check.Findings, func(a, b Finding) int { return cmp.Compare(b.Severity.rank(), a.Severity.rank()) })
		report.Status, report.Checks = worse(report.Status, check.Status), append(report.Checks, check)
	}
	return report
}

// add joins a finding to an earlier one that saw the same.
func (c *Check) add(finding Finding, nodes ...Node) {
	c.Status = worse(c.Status, finding.Severity)
	i := slices.IndexFunc(c.Findings, func(f Finding) bool { return f.Reason == finding.Reason && f.Seen == finding.Seen })
	if i < 0 {
		finding.Nodes = []Node{}
		i, c.Findings = len(c.Findings), append(c.Findings, finding)
	}
	c.Findings[i].Nodes = append(c.Findings[i].Nodes, nodes...)
}

// couldRead says whether some reads worked, given their errors. If one failed, it marks the check as Unchecked.
func (c *Check) couldRead(reads ...error) bool {
	err := cmp.Or(reads...)
	switch {
	case err == nil:
		return true
	case errors.Is(err, installed.ErrAbsent):
		c.add(Finding{Severity: Unchecked, Reason: "NotInstalled", Seen: "this needs Kerf to be installed", Remedy: "install Kerf's chart"})
	case apierrors.IsForbidden(err):
		c.add(Finding{Severity: Unchecked, Reason: "Forbidden", Seen: err.Error(), Remedy: "ask the cluster's administrator for that permission"})
	default:
		c.add(Finding{Severity: Unchecked, Reason: "ReadFailed", Seen: err.Error(), Remedy: "deal with any other finding, and try again"})
	}
	return false
}

// tally counts the nodes that have each value of something.
type tally map[string]int

func (t tally) String() string {
	const most = 3
	values := slices.SortedFunc(maps.Keys(t), func(a, b string) int { return cmp.Or(cmp.Compare(t[b], t[a]), cmp.Compare(a, b)) })
	for i, value := range values {
		values[i] = value + " on " + plural.Count(t[value], "node")
	}
	if len(values) > most {
		values = append(values[:most], plural.Count(len(values)-most, "other"))
	}
	return cmp.Or(strings.Join(values, ", "), "no GPU node")
}
