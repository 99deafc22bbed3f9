// Package claimspec writes one CDI spec for each claim that kerf-plugin has
// prepared, and finds the containers that were given it.
package claimspec

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"tags.cncf.io/container-device-interface/pkg/cdi"
	"tags.cncf.io/container-device-interface/pkg/parser"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/internal/node/record"
)

const (
	class            = "claim"
	backupAnnotation = "kerf.dev/backup"
	// draftExtension hides a spec from the runtime until it is complete.
	draftExtension = ".tmp"
)

// Directory is the CDI directory that the container runtime reads.
type Directory struct {
	path   string
	driver string
	cache  *cdi.Cache
	// bindings holds the Binding of each spec, by claim UID.
	bindings sync.Map
}

// Open names the directory and the driver whose specs to keep in it. It removes
// the drafts that a crash has left, so only the node's one plugin may call it.
func Open(path, driver string) (*Directory, error) {
	cache, err := cdi.NewCache(cdi.WithSpecDirs(path), cdi.WithAutoRefresh(false))
	if err != nil {
		return nil, err
	}
	d := &Directory{path: path, driver: driver, cache: cache}
	for _, backup := range d.Backups() {
		d.bindings.Store(backup.Claim.UID, backup.Binding)
	}
	drafts, err := fs.Glob(os.DirFS(path), d.fileName("*")+draftExtension)
	for _, draft := range drafts {
		err = errors.Join(err, os.Remove(filepath.Join(path, draft)))
	}
	return d, err
}

// Write stores a claim's spec atomically. It takes the edits for each of the
// claim's holds, and returns their CDI device IDs in the same order.
func (d *Directory) Write(backup record.Backup, common cdispec.ContainerEdits, perHold []cdispec.ContainerEdits) ([]string, error) {
	uid := backup.Claim.UID
	common.Mounts = append(slices.Clip(common.Mounts), markers(backup.Claim)...)
	spec := &cdispec.Spec{Kind: d.driver + "/" + class, ContainerEdits: common}
	ids := make([]string, len(perHold))
	for i, edits := range perHold {
		name := fmt.Sprintf("%s-%d", uid, i)
		if backup.Claim.Holds[i].Memory != "" {
			edits.Mounts = append(slices.Clip(edits.Mounts), marker(ShareMarker(uid, backup.Claim.Generation, i)))
		}
		spec.Devices = append(spec.Devices, cdispec.Device{Name: name, ContainerEdits: edits})
		ids[i] = d.DeviceID(uid, i)
	}
	if err := d.store(uid, spec, backup); err != nil {
		return nil, fmt.Errorf("write the CDI spec: %w", err)
	}
	return ids, nil
}

// AddHooks adds a hook for each of the claim's holds to its spec, which gets a new Binding.
func (d *Directory) AddHooks(uid string, perHold []*cdispec.Hook, binding string) error {
	return d.edit(uid, func(spec *cdispec.Spec, backup *record.Backup) error {
		if len(spec.Devices) != len(perHold) {
			return fmt.Errorf("%s has %d devices, and its claim %d", d.fileName(uid), len(spec.Devices), len(perHold))
		}
		for i, hook := range perHold {
			edits := &spec.Devices[i].ContainerEdits
			edits.Hooks = append(edits.Hooks, hook)
		}
		backup.Binding = binding
		return nil
	})
}

// edit rewrites a claim's spec and the backup in it.
func (d *Directory) edit(uid string, change func(*cdispec.Spec, *record.Backup) error) error {
	var (
		spec   cdispec.Spec
		backup record.Backup
	)
	data, err := os.ReadFile(filepath.Join(d.path, d.fileName(uid)))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, &spec); err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(spec.Annotations[backupAnnotation]), &backup); err != nil {
		return err
	}
	if err := change(&spec, &backup); err != nil {
		return err
	}
	return d.store(uid, &spec, backup)
}

// Validate refuses the edits that a runtime would.
func Validate(all ...cdispec.ContainerEdits) (err error) {
	for _, edits := range all {
		err = errors.Join(err, (&cdi.ContainerEdits{ContainerEdits: &edits}).Validate())
	}
	return err
}

// store avoids the library's WriteSpec, whose temporary files cannot be told
// from those of other drivers, and so could never be cleaned up.
func (d *Directory) store(uid string, spec *cdispec.Spec, backup record.Backup) error {
	annotation, err := json.Marshal(backup)
	spec.Annotations = map[string]string{backupAnnotation: string(annotation)}
	err = errors.Join(err, Validate(spec.ContainerEdits))
	for _, device := range spec.Devices {
		err = errors.Join(err, parser.ValidateDeviceName(device.Name), Validate(device.ContainerEdits))
	}
	if err != nil {
		return err
	}
	// A runtime rejects a version that is newer than itself.
	if spec.Version, err = cdispec.MinimumRequiredVersion(spec); err != nil {
		return err
	}
	data, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(d.path, 0o755); err != nil {
		return err
	}
	path := filepath.Join(d.path, d.fileName(uid))
	if err := os.WriteFile(path+draftExtension, data, 0o600); err != nil {
		_ = os.Remove(path + draftExtension)
		return err
	}
	if err = os.Rename(path+draftExtension, path); err == nil {
		d.bindings.Store(uid, backup.Binding)
	}
	return err
}

// Binding returns that of a claim's spec, if it has one.
func (d *Directory) Binding(uid string) (string, bool) {
	stored, ok := d.bindings.Load(uid)
	binding, _ := stored.(string)
	return binding, ok
}

// Has says whether a claim has a spec, so that containers may be using it.
func (d *Directory) Has(uid string) bool {
	_, err := os.Stat(filepath.Join(d.path, d.fileName(uid)))
	return err == nil
}

// Remove deletes a claim's spec. One that is already gone is no error.
func (d *Directory) Remove(uid string) error {
	d.bindings.Delete(uid)
	return d.cache.RemoveSpec(d.fileName(uid))
}

// Backups returns the copies of the records that the specs carried at Open.
func (d *Directory) Backups() []record.Backup {
	var backups []record.Backup
	for _, spec := range d.cache.GetVendorSpecs(d.driver) {
		var backup record.Backup
		if json.Unmarshal([]byte(spec.Annotations[backupAnnotation]), &backup) == nil && backup.Claim.UID != "" {
			backups = append(backups, backup)
		}
	}
	return backups
}

func (d *Directory) fileName(uid string) string {
	return cdi.GenerateTransientSpecName(d.driver, class, uid) + ".json"
}
