package usage

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

func TestTheLogLinkCompletesAnOwnerOnceItExists(t *testing.T) {
	const pod = "0a1b2c3d-1111-4222-8333-444455556666"
	id := strings.Repeat("ab", 32)
	for cgroup, foundAtOnce := range map[string]bool{"/k8s.io/": false, "/kubepods/pod" + pod + "/": true} {
		root := t.TempDir()
		if err := errors.Join(
			os.MkdirAll(root+"/proc/7", 0o755), os.MkdirAll(root+"/var/log/containers", 0o755),
			os.WriteFile(root+"/proc/7/cgroup", []byte("4:memory:"+cgroup+id+"\n0::/\n"), 0o644),
			os.WriteFile(root+"/proc/7/mountinfo", []byte("9 8 0:5 /null /dev/kerf/claim ro - tmpfs tmpfs rw\n"), 0o644),
		); err != nil {
			t.Fatal(err)
		}
		table, processes := &processTable{hostRoot: root, withContainers: true}, []gpu.Process{{PID: 7}}
		if got := table.owners(processes)[0]; got.found != foundAtOnce {
			t.Errorf("%s without the link: got %+v", cgroup, got)
		}
		if err := os.Symlink("/var/log/pods/team_web_"+pod+"/main/0.log", root+"/var/log/containers/web_team_main-"+id+".log"); err != nil {
			t.Fatal(err)
		}
		want := owner{found: true, pods: []string{pod}, container: "main", claims: []string{"claim"}}
		if diff := cmp.Diff(want, table.owners(processes)[0], cmp.AllowUnexported(owner{})); diff != "" {
			t.Errorf("%s with the link:\n%s", cgroup, diff)
		}
	}
}
