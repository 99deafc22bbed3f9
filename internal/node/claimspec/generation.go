package claimspec

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/util/sets"
	"tags.cncf.io/container-device-interface/pkg/parser"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/internal/node/record"
)

// markers tell a claim's containers from others, and from those that got its earlier devices.
func markers(claim record.Claim) []*cdispec.Mount {
	if claim.Generation == 0 {
		return []*cdispec.Mount{marker(claim.UID)}
	}
	return []*cdispec.Mount{marker(claim.UID), marker(fmt.Sprint(claim.UID, ".", claim.Generation))}
}

// DeviceID names one of a claim's holds to the runtime. It outlasts the hold:
// the kubelet keeps it for as long as any pod has the claim.
func (d *Directory) DeviceID(uid string, hold int) string {
	return parser.QualifiedName(d.driver, class, fmt.Sprintf("%s-%d", uid, hold))
}

// Amend replaces the claim in a spec's backup, if there is a spec.
func (d *Directory) Amend(claim record.Claim) error {
	err := d.edit(claim.UID, func(_ *cdispec.Spec, backup *record.Backup) error {
		backup.Claim = claim
		return nil
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("amend the CDI spec: %w", err)
	}
	return nil
}

// Running returns the generations of a claim that containers still have, on
// the node whose proc tree is given.
func Running(proc, uid string) (sets.Set[int], error) {
	processes, err := filepath.Glob(filepath.Join(proc, "[0-9]*"))
	if err != nil || len(processes) == 0 {
		return nil, fmt.Errorf("no processes are visible in %s; mount the node's root there", proc)
	}
	generations, read := sets.New[int](), sets.New[string]()
	for _, process := range processes {
		// Most processes share their mounts, and a node's own table is long.
		namespace, _ := os.Readlink(filepath.Join(process, "ns", "mnt"))
		if namespace != "" && read.Has(namespace) {
			continue
		}
		table, err := os.ReadFile(filepath.Join(process, "mountinfo"))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) || errors.Is(err, syscall.EINVAL) {
			continue
		} else if err != nil {
			return nil, err
		}
		read.Insert(namespace)
		if mounts := string(table); strings.Contains(mounts, " "+markerPath(uid)+" ") {
			_, rest, _ := strings.Cut(mounts, " "+markerPath(uid)+".")
			number, _, _ := strings.Cut(rest, " ")
			generation, _ := strconv.Atoi(number) // The first has no marker of its own.
			generations.Insert(generation)
		}
	}
	return generations, nil
}
