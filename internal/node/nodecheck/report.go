package nodecheck

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Report is what a check found. It names no machine and no single board, so
// that it can go into a public bug report.
type Report struct {
	CanServe    bool     `json:"canServe"`
	KerfVersion string   `json:"kerfVersion"`
	Platform    string   `json:"platform"`
	Driver      *Driver  `json:"driver,omitempty"`
	GPUs        []Board  `json:"gpus"`
	Results     []Result `json:"checks"`
}

// Driver is the NVIDIA driver that was loaded.
type Driver struct {
	Version string `json:"version"`
	Root    string `json:"root"`
}

// Board is one GPU, less its identity.
type Board struct {
	Index             int       `json:"index"`
	Product           string    `json:"product"`
	Architecture      string    `json:"architecture"`
	ComputeCapability string    `json:"computeCapability"`
	MemoryMiB         int64     `json:"memoryMiB"`
	MIGEnabled        bool      `json:"migEnabled"`
	Profiles          []Profile `json:"profiles,omitempty"`
}

// Profile is a MIG profile as Kerf would publish it.
type Profile struct {
	ID              uint32 `json:"id"`
	Name            string `json:"name"`
	MaxInstances    int    `json:"maxInstances"`
	MemoryMiB       int64  `json:"memoryMiB"`
	Multiprocessors int64  `json:"multiprocessors"`
	Size            int    `json:"size"`
	Starts          []int  `json:"starts"`
}

// Status is how one check ended.
type Status string

// Only Failed keeps Kerf from serving the node.
const (
	Passed    Status = "ok"
	Warned    Status = "warning"
	Failed    Status = "failed"
	Unchecked Status = "unchecked"
)

// Result is the outcome of one check, for the node or for GPUs that agree.
type Result struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	GPUs   []int  `json:"gpus,omitempty"`
	// Message ends with the remedy, unless the check has passed.
	Message string `json:"message"`
}

func (s Status) of(check, format string, args ...any) Result {
	return Result{Check: check, Status: s, Message: fmt.Sprintf(format, args...)}
}

// identifier matches the UUIDs that errors may quote.
var identifier = regexp.MustCompile(`(?i)\b(GPU|MIG)-[0-9a-z]{8}(-[0-9a-z]{4,12}){4}\b`)

// add joins a result to an equal one for other GPUs, or puts it after the others of its check.
func (r *Report) add(results ...Result) {
	for _, result := range results {
		result.Message = strings.Join(strings.Fields(identifier.ReplaceAllString(result.Message, "$1-(hidden)")), " ")
		at := len(r.Results)
		for i, other := range r.Results {
			if other.Check == result.Check {
				at = i + 1
			}
		}
		same := slices.IndexFunc(r.Results, func(other Result) bool {
			return other.Check == result.Check && other.Status == result.Status && other.Message == result.Message
		})
		if same >= 0 {
			r.Results[same].GPUs = append(r.Results[same].GPUs, result.GPUs...)
		} else {
			r.Results = slices.Insert(r.Results, at, result)
		}
	}
}

func (r *Report) count(status Status) (n int) {
	for _, result := range r.Results {
		if result.Status == status {
			n++
		}
	}
	return n
}
