package state

import (
	"errors"
	"path/filepath"

	"github.com/kerf-gpu/kerf/internal/node/record"
)

// Journal holds the GPUs' records. Each has one writer, the GPU's carver.
type Journal struct {
	*record.Store[record.Changes]
	atStart map[string]record.Changes
	// Links is about all the GPUs together.
	Links *LinkStore

	profiles        *record.Store[record.Profiles]
	profilesAtStart map[string]record.Profiles
}

func newJournal(dir string) *Journal {
	return &Journal{
		Store:    record.NewStore[record.Changes](filepath.Join(dir, "gpus")),
		Links:    newLinkStore(dir),
		profiles: record.NewStore[record.Profiles](filepath.Join(dir, "profiles")),
	}
}

// ReadJournal reads the GPUs' records under a state directory and changes nothing.
func ReadJournal(dir string) (*Journal, error) {
	journal := newJournal(dir)
	contents, err := journal.Read()
	profiles, profilesErr := journal.profiles.Read()
	journal.atStart, journal.profilesAtStart = contents.Records, profiles.Records
	return journal, errors.Join(err, profilesErr, journal.Links.load(journal.Links.store.Read))
}

// AtStart returns a GPU's record as it was when the journal was opened. A
// record from another boot counts as empty.
func (j *Journal) AtStart(uuid, bootID string) record.Changes {
	if own := j.atStart[uuid]; own.BootID == bootID {
		return own
	}
	return record.Changes{BootID: bootID}
}

// DropStale deletes the records of other boots.
func (j *Journal) DropStale(bootID string) error {
	for uuid, own := range j.atStart {
		if own.BootID != bootID {
			if err := j.Delete(uuid); err != nil {
				return err
			}
		}
	}
	return nil
}
