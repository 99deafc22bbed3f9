package onlyuser

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestContainersOfOneUserAtATimeAreAdmitted(t *testing.T) {
	dir := t.TempDir()
	// start plays a runtime, and returns what ends the container.
	start := func(user int, mappings, refusal string) func() {
		t.Helper()
		bundle, process := t.TempDir(), exec.Command("sleep", "600")
		config := fmt.Appendf(nil, `{"process":{"user":{"uid":%d}},"linux":{"uidMappings":[%s]}}`, user, mappings)
		if err := os.WriteFile(filepath.Join(bundle, "config.json"), config, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := process.Start(); err != nil {
			t.Fatal(err)
		}
		end := func() { _, _ = process.Process.Kill(), process.Wait() }
		t.Cleanup(end)
		err := Admit(dir, strings.NewReader(fmt.Sprintf(`{"pid":%d,"bundle":%q}`, process.Process.Pid, bundle)))
		if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Fatalf("user %d: got %v, want %q", user, err, refusal)
		}
		return end
	}
	endFirst, endSecond := start(1000, "", ""), start(1000, "", "")
	start(0, "", "now 1000, and this container has 0; set runAsUser to 1000")
	start(1000, `{"containerID":0,"hostID":65536,"size":65536}`, "this container has 66536")
	endFirst()
	start(0, "", "now 1000")
	endSecond()
	start(0, "", "")
	start(1000, "", "now 0")
}
