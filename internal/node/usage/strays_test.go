package usage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestWhichProcessesAreStrays(t *testing.T) {
	const gibibyte = 1024
	small, large := gpu.Partition{Profile: "1g.10gb", Start: 6, Size: 1}, gpu.Partition{Profile: "4g.40gb", Size: 4}
	layout := gpu.Layout{Instances: []gpu.Instance{{Partition: small, ID: 1}, {Partition: large, ID: 2}}}
	share := record.Hold{GPU: "a", Form: string(gpu.Shared)}
	partition := record.Hold{GPU: "a", Form: string(gpu.MIG), Partition: record.Partition(small)}
	for name, c := range map[string]struct {
		program                    string
		mebibytes, instance        int
		graphics, marked, untraced bool
		hold                       record.Hold
		stray                      bool
	}{
		"a left-over pod":                 {mebibytes: 70 * gibibyte, stray: true},
		"one beside shares":               {mebibytes: gibibyte, hold: share, stray: true},
		"one that uses no memory":         {},
		"a claim's own":                   {mebibytes: gibibyte, marked: true, hold: share},
		"a claim's on another GPU":        {mebibytes: gibibyte, marked: true, hold: record.Hold{GPU: "b", Form: string(gpu.Whole)}, stray: true},
		"a claim's in its partition":      {mebibytes: gibibyte, marked: true, instance: 1, hold: partition},
		"a claim's in another partition":  {mebibytes: gibibyte, marked: true, instance: 2, hold: partition, stray: true},
		"one with admin access":           {mebibytes: gibibyte, marked: true, hold: record.Hold{GPU: "a", Form: string(gpu.Monitor), Admin: true}},
		"an untraced one on a held GPU":   {mebibytes: gibibyte, untraced: true, hold: share},
		"an untraced one beside an admin": {mebibytes: gibibyte, untraced: true, hold: record.Hold{GPU: "a", Form: string(gpu.Whole), Admin: true}, stray: true},
		"DCGM":                            {program: "nv-hostengine", mebibytes: 500},
		"work under DCGM's name":          {program: "nv-hostengine", mebibytes: 8 * gibibyte, stray: true},
		"a display server":                {program: "Xorg", mebibytes: 4, graphics: true},
		"a renderer":                      {mebibytes: 8 * gibibyte, graphics: true, stray: true},
		"Kerf's MPS server":               {program: mpsServer, mebibytes: 30, hold: record.Hold{GPU: "a", Form: string(gpu.MPS), MPSDaemon: "d"}},
		"another's MPS server":            {program: mpsServer, mebibytes: 30, hold: share, stray: true},
	} {
		root := t.TempDir()
		write := func(name, content string) {
			dir := filepath.Join(root, "proc", "7")
			testcheck.Must(t, errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644)))
		}
		if !c.untraced {
			write("cgroup", "0::/kubepods/pod"+uidOf("pod")+"\n")
			write("comm", c.program+"\n")
		}
		if c.marked {
			write("mountinfo", fmt.Sprintf("9 8 0:5 /null /dev/kerf/%s ro - tmpfs tmpfs rw\n", uidOf("claim")))
		}
		search := straySearch{uuid: "a", processes: processTable{hostRoot: root}}
		context := gpu.Context{PID: 7, InstanceID: c.instance, GraphicsOnly: c.graphics, MemoryBytes: gpu.Measured(float64(c.mebibytes) * gpu.MiB)}
		if got := search.look([]gpu.Context{context}, []record.Claim{{UID: uidOf("claim"), Holds: []record.Hold{c.hold}}}, layout); (len(got) > 0) != c.stray {
			t.Errorf("%s: the strays are %v", name, got)
		}
	}
}

func TestAProcessThatIsSeenOnceIsNoStrayExceptAtTheStart(t *testing.T) {
	search := straySearch{processes: processTable{hostRoot: t.TempDir()}}
	var got []int
	for _, pid := range []int{1, 2, 3, 3} {
		got = append(got, len(search.look([]gpu.Context{{PID: pid}}, nil, gpu.Layout{})))
	}
	if diff := cmp.Diff([]int{1, 0, 0, 1}, got); diff != "" {
		t.Error(diff)
	}
}
