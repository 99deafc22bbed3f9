package cost

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func saved(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestPriceLists(t *testing.T) {
	for text, want := range map[string]string{
		"GPU Model;Price per GPU-hour\nA100;2,50 €\n":         "2.5",
		"model,price\nA100,1\nNVIDIA A100 40 GB,$2/h\n":       "2",
		"model,node,price\nA100 40GB,,1\n,Node-1,USD 3\n":     "3",
		"GPU type,Price (USD/h)\nA10,1\nA100,\"$1,200.00\"\n": "1200",
		"Model,Price (USD/month)\nA100,900\n":                 "line 1: the header lacks price",
		"model,price,currency\nA100,1,USD\nL4,2,EUR\n":        "one currency",
		"model,price,currency\nA100,$1,USD\nL4,2,usd\n":       "1",
		"model,price\nA10,1\n*,0\n":                           "0",
		"model,price\nA10,1\nA100 80GB,2\n":                   "no price",
		"model,price\nA100 SXM4,1\nA100 40GB,2\n":             "lines 2 and 3 both fit",
		"model,price\nA100,1\na100,2\n":                       "line 2 has another price",
		"model,price\nA100,$1\nL4,€2\n":                       "one currency",
		"model;price\nA100;1.234\n":                           "thousands or decimals",
		"model,price,note\nA100,2,50 €\n":                     "may be the rest of it",
		"model,price,note\nA100,$1,200.00\n":                  "may be the rest of it",
		"model,price,memory\nA100,2.00,40\n":                  "2",
		"model;price\nA100;2,50 \x80\n":                       "save it in UTF-8",
		"model,price,note\nA100,2.5,caf\xe9\n":                "2.5",
		"model,price\nA100,-1\n":                              "from 0 to",
		"model,price\nA100,\n":                                "write a number",
		"model,price\n,5\n":                                   "name a model or a node",
	} {
		list, err := ReadPrices(saved(t, text))
		got := "no price"
		if err == nil {
			var price *float64
			if price, err = list.Find("node-1", "NVIDIA A100-SXM4-40GB"); price != nil {
				got = fmt.Sprint(*price)
			}
		}
		if err == nil && got != want || err != nil && (len(want) < 9 || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestAPricedNodeWithoutSamplesIsNamed(t *testing.T) {
	list, err := ReadPrices(saved(t, "model,node,price\nA100,,1\n,node-1,2\n,nod-2,3\n"))
	check(t, err)
	if got := list.unusedNodes(map[gpuKey]*meter{{node: "Node-1"}: nil, {node: "node-2"}: nil}); fmt.Sprint(got) != "[nod-2]" {
		t.Errorf("got %v", got)
	}
}

func TestFilesOfOutcomes(t *testing.T) {
	const header = "id,workload,finished,deadline,passed\n"
	finished := time.Date(2026, time.March, 2, 16, 0, 0, 5e8, time.UTC)
	for _, text := range []string{
		"ID;Workload;Finish time;Deadline;Passed\n7;A/B;2.3.2026 17:00:00,5+01:00;;Yes\n",
		"ID,Workload,Finish time (UTC),Deadline (UTC),Passed?\n7,a/b,2026-03-02 16:00:00.5,,PASS\n",
		`{"id": 7, "workload": "a/b", "finished": 1772467200.5, "deadline": null, "passed": 1, "transcript": "` + strings.Repeat("x", 300<<10) + `"}`,
		"namespace," + header + "a,7,b,1772467200500,,1\n",
		`{"id": 7, "workload": "a/b", "finishedAt": 1772467200.5, "deadline": null, "passed": true, "more": {"id": 1}}`,
		"// exported {today}\n[\n{\"id\": \"7\",\n\"workload\": \"a/b\", \"finish_time\": \"2026-03-02T16:00:00.5Z\", \"deadline\": \"\", \"passed\": \"true\"}\n]\n",
	} {
		got, err := ReadOutcomes(saved(t, text), "")
		check(t, err)
		if o := got.rows[0]; len(got.rows) != 1 || o.id != "7" || o.workload != "a/b" || !o.finished.Equal(finished) || !o.deadline.IsZero() || !o.passed {
			t.Errorf("%.200q: got %+v", text, got.rows)
		}
	}
	const object = `{"id": 1, "workload": "w", "finished": "2026-03-02 17:00", "passed": true}` + "\n"
	for text, want := range map[string]string{
		header + "1,w,17:00,,true\n":                             "add the date",
		header + "1,w,3/2/2026 17:00,,true\n":                    "--date-order",
		header + "1,w,2026-03-02 17:00,2026-03-02,true\n":        "start or the end",
		header + "1,w,2026-03-02 17:00,2026-03-02 18:00Z,true\n": "some times have a zone",
		header + "1,w,2026-03-02 17:00,,maybe\n":                 "true or false",
		header + "caf\xe9,w,2026-03-02 17:00,,true\n":            "save it in UTF-8",
		header + "1,w,,,true\n":                                  "needs the time",
		object:                                                   "no object has the key deadline",
		object + "\nnull\n":                                      "line 3: that is not a JSON object",
		object + `{"id": 2,`:                                     "line 2: the file ends",
	} {
		if _, err := ReadOutcomes(saved(t, text), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestTheNamesInJSON(t *testing.T) {
	bill := Bill{UnpricedGPUHours: 1, GPUCost: &Held[Money]{Busy: 1234}, CPUCost: new(Money(1)), MemoryCost: new(Money(2)), TotalCost: new(Money(3))}
	got, err := json.Marshal(Report{
		Namespace: "n", PriceSource: FromPriceList, Currency: "$", Fleet: Fleet{GPUCost: &Whole[Money]{}},
		Namespaces: []Namespace{{Workloads: []Workload{{Bill: bill, HeldInGap: true, Outcomes: &Results{CostPerVerified: new(0.5)}}}}},
		Quotas:     []Quota{{Name: "q", Namespaces: []QuotaNamespace{{Name: "n"}}}}, Unrecorded: []Unrecorded{{Node: "a"}},
		Timeline: []Point{{TotalGPUs: new(3.0), AllocatedGPUs: new(2.0), BusyGPUs: new(1.0)}, {}},
		Gaps:     []Gap{{Kind: Restart}}, Unpriced: []Unpriced{{Model: "m"}}, Outcomes: &Leftovers{Unmatched: []Unmatched{{}}},
	})
	check(t, err)
	const want = `{start:T,end:T,namespace:n,priceSource:priceList,currency:$,fleet:{gpus:0,` +
		`gpuHours:{busy:H,idle:H,unmeasured:H,unattributed:H,unallocated:H,unrecorded:H,total:H},` +
		`gpuCost:{busy:0.00,idle:0.00,unmeasured:0.00,unattributed:0.00,unallocated:0.00,unrecorded:0.00,total:0.00}},` +
		`namespaces:[{name:,gpuHours:{busy:H,idle:H,unmeasured:H,total:H},workloads:[{kind:,name:,gpuHours:{busy:H,idle:H,unmeasured:H,total:H},` +
		`unpricedGPUHours:0.0001,gpuCost:{busy:12.34,idle:0.00,unmeasured:0.00,total:0.00},cpuCost:0.01,memoryCost:0.02,totalCost:0.03,` +
		`heldInGap:true,outcomes:{verified:0,failed:0,late:0,duplicates:0,costPerVerified:0.5}}]}],` +
		`quotas:[{name:q,gpuHours:{busy:H,idle:H,unmeasured:H,total:H},namespaces:[{name:n,gpuHours:{busy:H,idle:H,unmeasured:H,total:H}}]}],` +
		`unrecorded:[{node:a,gpuHours:H}],` +
		`timeline:[{time:T,totalGPUs:3,allocatedGPUs:2,busyGPUs:1},{time:T}],gaps:[{kind:restart,start:T,end:T,gpus:0,gpuHours:H,nodes:null}],` +
		`unpriced:[{model:m,gpuHours:H,nodes:null}],outcomes:{rows:0,outsideWindow:0,inGaps:0,unfinished:0,otherNamespaces:0,` +
		`unmatched:[{workload:,rows:0,candidates:null}]},warnings:null}`
	if short := strings.NewReplacer(`"`, "", "0001-01-01T00:00:00Z", "T", "0.0000", "H").Replace(string(got)); short != want {
		t.Errorf("got\n%s\nwant\n%s", short, want)
	}
}
