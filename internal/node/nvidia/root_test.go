package nvidia

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// tree makes files, "DIR/" directories and "LINK -> TARGET" links.
func tree(t *testing.T, entries ...string) string {
	t.Helper()
	host := t.TempDir()
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, " -> ")
		path := filepath.Join(host, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch {
		case isLink:
			must(t, os.Symlink(target, path))
		case strings.HasSuffix(name, "/"):
			must(t, os.Mkdir(path, 0o755))
		default:
			must(t, os.WriteFile(path, nil, 0o755))
		}
	}
	return host
}

func TestFindRoot(t *testing.T) {
	type found struct{ Library, SMI, DevRoot, Proc string }
	for name, test := range map[string]struct {
		files    []string
		override string
		want     found
	}{
		"Debian, through absolute links": {
			files: []string{
				"usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1 -> /etc/alternatives/ml", "etc/alternatives/ml -> /usr/lib/nvidia/libnvidia-ml.so.550",
				"usr/lib/nvidia/libnvidia-ml.so.550", "usr/bin/nvidia-smi",
			},
			want: found{"/usr/lib/nvidia/libnvidia-ml.so.550", "/usr/bin/nvidia-smi", "", "/proc"},
		},
		"GPU Operator beside a leftover": {
			files: []string{
				"usr/lib64/libnvidia-ml.so.1", "run/nvidia/driver/usr/lib64/libnvidia-ml.so.1", "run/nvidia/driver/usr/bin/nvidia-smi",
				"run/nvidia/driver/dev/nvidiactl", "run/nvidia/driver/proc/driver/nvidia/",
			},
			want: found{"/run/nvidia/driver/usr/lib64/libnvidia-ml.so.1", "/run/nvidia/driver/usr/bin/nvidia-smi", "/run/nvidia/driver", "/run/nvidia/driver/proc"},
		},
		"GKE": {
			files: []string{"home/kubernetes/bin/nvidia/lib64/libnvidia-ml.so.1", "home/kubernetes/bin/nvidia/bin/nvidia-smi"},
			want:  found{"/home/kubernetes/bin/nvidia/lib64/libnvidia-ml.so.1", "/home/kubernetes/bin/nvidia/bin/nvidia-smi", "", "/proc"},
		},
		"Talos": {
			files: []string{"usr/local/glibc/usr/lib/libnvidia-ml.so.1", "usr/local/bin/nvidia-smi"},
			want:  found{"/usr/local/glibc/usr/lib/libnvidia-ml.so.1", "/usr/local/bin/nvidia-smi", "", "/proc"},
		},
		"older Bottlerocket": {
			files: []string{"usr -> /sys-root/usr", "sys-root/usr/lib/nvidia/tesla/libnvidia-ml.so.1", "sys-root/usr/libexec/nvidia/tesla/bin/nvidia-smi"},
			want:  found{"/sys-root/usr/lib/nvidia/tesla/libnvidia-ml.so.1", "/sys-root/usr/libexec/nvidia/tesla/bin/nvidia-smi", "", "/proc"},
		},
		"Bottlerocket with a directory for the version": {
			files: []string{"usr/lib/nvidia/tesla/535.161.07/libnvidia-ml.so.1", "usr/libexec/nvidia/tesla/bin/535.161.07/nvidia-smi"},
			want:  found{"/usr/lib/nvidia/tesla/535.161.07/libnvidia-ml.so.1", "/usr/libexec/nvidia/tesla/bin/535.161.07/nvidia-smi", "", "/proc"},
		},
		"the libraries' own directory": {
			files:    []string{"mine/libnvidia-ml.so.1", "usr/bin/nvidia-smi"},
			override: "/mine",
			want:     found{"/mine/libnvidia-ml.so.1", "/usr/bin/nvidia-smi", "", "/proc"},
		},
		"a directory named like the library": {
			files: []string{"run/nvidia/driver/usr/lib64/libnvidia-ml.so.1/", "opt/nvidia/lib64/libnvidia-ml.so.1", "opt/bin/nvidia-smi"},
			want:  found{"/opt/nvidia/lib64/libnvidia-ml.so.1", "/opt/bin/nvidia-smi", "", "/proc"},
		},
		"override": {
			files:    []string{"usr/lib64/libnvidia-ml.so.1", "usr/bin/nvidia-smi", "mine/lib/libnvidia-ml.so.1"},
			override: "/mine",
			want:     found{"/mine/lib/libnvidia-ml.so.1", "/usr/bin/nvidia-smi", "", "/proc"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			host := tree(t, test.files...)
			root, err := FindRoot(host, test.override)
			must(t, err)
			smi, err := root.Binary("nvidia-smi")
			must(t, err)
			onNode := func(path string) string { return strings.TrimPrefix(path, host) }
			if diff := cmp.Diff(test.want, found{onNode(root.Library), onNode(smi), onNode(root.DevRoot), onNode(root.Proc)}); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestFindRootSaysWhereItLooked(t *testing.T) {
	_, err := FindRoot(t.TempDir(), "")
	for _, want := range []string{"/run/nvidia/driver", "usr/lib64", "--driver-root"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to mention %s", err, want)
		}
	}
}
