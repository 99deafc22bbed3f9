package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func replay(t *testing.T, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{
		"nodes": "sn,cpu_milli,memory_mib,gpu,model\na,8000,1024,4,H100\n",
		"pods":  "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,profile\nslice,1,1,1,,,4g.40gb\npair,1,1,2,1000,H1000\n",
	} {
		path := filepath.Join(dir, name+".csv")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		args = append([]string{"--" + name, path}, args...)
	}
	stdout, stderr, code = run(t, append([]string{"kerf", "replay"}, args...)...)
	return stdout, strings.ReplaceAll(stderr, dir, "DIR"), code
}

// Scripts depend on these names.
func TestReplayJSON(t *testing.T) {
	const figures = `"allocatedPercent":12.5,"acceptedPercent":20,"multiGPUPlacedPercent":0,"requestedPods":2,"placedPods":1,` +
		`"nodesUsed":1,"gpusUsed":1,"fewestNodes":1,"profiles":[{"name":"4g.40gb","acceptedPercent":100}]`
	const want = `{"policy":"kerf","mode":"as-is","load":0.625,"seeds":1,"nodes":1,"gpus":4,` + figures +
		`,"perSeed":[{"seed":1,` + figures + `,"assignments":[{"pod":"slice","node":"a","devices":[{"gpu":0,"placementStart":0}]}]}]}`
	stdout, stderr, code := replay(t, "--as-is", "-o", "json")
	if code != 0 {
		t.Fatal(stderr)
	}
	if diff := cmp.Diff(want, strings.Join(strings.Fields(stdout), "")); diff != "" {
		t.Error(diff)
	}
	const warning = `Warning: DIR/pods.csv, line 3: gpu_spec is "H1000", and no node has such a model, so those pods are dropped; check its spelling` + "\n"
	if stderr != warning {
		t.Errorf("stderr is %q, want the warning and no progress bar", stderr)
	}
}

func TestReplayFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--seeds 1":                    "fill, at 130% load",
		"--seeds 1 --churn":            "churn, at 90% load",
		"--seeds 1 --churn --load 1.3": "churn, at 130% load",
		"--policy best":                `no policy "best"; choose one of [kerf bestfit fgd first-fit spread]`,
		"--seeds 1 --churn --consolidate --load 0.5": "churn, at 50% load",
		"--consolidate":                            "add --churn",
		"--churn --consolidate --policy fgd":       "leave out --policy",
		"--churn --consolidate --moves-per-hour 0": "give 1 or more",
		"--churn --moves-per-hour 5":               "add --consolidate",
		"--churn --unmovable 0.3":                  "add --consolidate",
		"--churn --consolidate --unmovable 33":     "such as 0.33",
		"--autoscale":                              "add --churn",
		"--churn --node-boot 1m":                   "add --autoscale",
		"--churn --autoscale --start-up -1s":       "give a time from 0s",
		"--load 130":                               "such as 1.3 for 130%",
		"--load NaN":                               "give a ratio above 0",
		"--seeds 0":                                "give one from 1 to 1000",
		"-o wide":                                  "choose text, json or yaml",
		"--as-is --seeds 2":                        "[as-is seeds] were all set",
		"--pods missing.csv":                       "open missing.csv",
	} {
		stdout, stderr, code := replay(t, strings.Fields(args)...)
		if !strings.Contains(stdout+stderr, want) || (code == 0) != strings.HasSuffix(want, "load") {
			t.Errorf("%s: got %q, %q and %v, want %q", args, stdout, stderr, code, want)
		}
	}
}
