package state

import (
	"path/filepath"

	"github.com/kerf-gpu/kerf/internal/node/record"
)

const linksKey = "nvlink"

// LinkStore holds the node's one record of NVLinks.
type LinkStore struct {
	store   *record.Store[record.Links]
	atStart record.Links
}

func newLinkStore(dir string) *LinkStore {
	return &LinkStore{store: record.NewStore[record.Links](filepath.Join(dir, "links"))}
}

// load takes the store's Read or Open. A damaged record counts as empty, since
// NVML shows the links again.
func (s *LinkStore) load(read func() (record.Contents[record.Links], error)) error {
	contents, err := read()
	s.atStart = contents.Records[linksKey]
	return err
}

// AtStart returns the links that were stored in this boot before the store was opened.
func (s *LinkStore) AtStart(bootID string) [][2]string {
	if s.atStart.BootID != bootID {
		return nil
	}
	return s.atStart.Pairs
}

// Save replaces the record.
func (s *LinkStore) Save(bootID string, pairs [][2]string) error {
	return s.store.Save(linksKey, record.Links{BootID: bootID, Pairs: pairs})
}
