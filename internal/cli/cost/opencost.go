package cost

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
)

const maxAnswerBytes = 1 << 30

// allocations is the part of OpenCost's answer that is used. Its gpuCost and
// totalCost are not, as they would count a GPU a second time.
type allocations struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    []map[string]struct {
		Properties struct {
			Namespace string `json:"namespace"`
			Pod       string `json:"pod"`
		} `json:"properties"`
		CPUCost           float64 `json:"cpuCost"`
		CPUCostAdjustment float64 `json:"cpuCostAdjustment"`
		RAMCost           float64 `json:"ramCost"`
		RAMCostAdjustment float64 `json:"ramCostAdjustment"`
	} `json:"data"`
}

// hostCost is what a workload's CPU and memory cost, as opposed to its GPUs.
type hostCost struct{ cpu, memory float64 }

// hostCosts returns what the CPU and memory of each workload's pods cost, and warns of days without data.
func (r *Report) hostCosts(ctx context.Context, openCost prom.Endpoint, o owners) (map[object]hostCost, error) {
	costs := map[object]hostCost{}
	var empty []string
	for _, day := range (span{r.Start, r.End}).days() {
		answer, err := readAllocations(ctx, openCost, day)
		if err != nil {
			return nil, err
		}
		found := 0
		for _, set := range answer.Data {
			found += len(set)
			for _, name := range slices.Sorted(maps.Keys(set)) {
				a := set[name]
				workload, _ := o.workload(holder{namespace: a.Properties.Namespace, pod: pod{name: a.Properties.Pod}})
				soFar := costs[workload]
				costs[workload] = hostCost{soFar.cpu + a.CPUCost + a.CPUCostAdjustment, soFar.memory + a.RAMCost + a.RAMCostAdjustment}
			}
		}
		if found == 0 {
			empty = append(empty, day.from.Format(time.RFC3339))
		}
	}
	if len(empty) > 0 {
		r.warn("OpenCost has no data for the days that begin at %s, so all totals lack CPU and memory for them.", FirstNames(empty))
	}
	return costs, nil
}

func readAllocations(ctx context.Context, openCost prom.Endpoint, s span) (answer allocations, err error) {
	address := openCost.URL.JoinPath("allocation")
	address.RawQuery = url.Values{
		"window":    {s.from.UTC().Format(time.RFC3339) + "," + s.to.UTC().Format(time.RFC3339)},
		"aggregate": {"namespace,pod"},
	}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return answer, err
	}
	response, err := openCost.Client.Do(request)
	if err != nil {
		return answer, openCost.Unreachable(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return answer, openCost.Unreachable(err)
	}
	if response.StatusCode != http.StatusOK || json.Unmarshal(body, &answer) != nil || answer.Code == 0 {
		return answer, openCost.Refused(response.StatusCode, string(body))
	}
	if answer.Code != http.StatusOK {
		return answer, fmt.Errorf("%s refused the query: %.200q", openCost.Name, answer.Message)
	}
	return answer, nil
}
