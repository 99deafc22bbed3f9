package state

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// Node is what a node remembers.
type Node struct {
	Reservations *Reservations
	Journal      *Journal
	// Repairs describe the records that were damaged or missing.
	Repairs []string
}

// Open reads the records under a directory. It sets damaged ones aside, and
// rebuilds those and missing ones from the backups.
func Open(dir string, backups []record.Backup) (*Node, error) {
	reservations := &Reservations{claimStore: record.NewStore[record.Claim](filepath.Join(dir, "claims"))}
	claims, err := reservations.claimStore.Open()
	if err != nil {
		return nil, fmt.Errorf("read the claims' records: %w", err)
	}
	journal := newJournal(dir)
	gpus, err := journal.Open()
	if err != nil {
		return nil, fmt.Errorf("read the GPUs' records: %w", err)
	}
	if err := journal.Links.load(journal.Links.store.Open); err != nil {
		return nil, fmt.Errorf("read the record of NVLinks: %w", err)
	}
	profiles, err := journal.profiles.Open()
	if err != nil {
		return nil, fmt.Errorf("read the GPUs' profiles: %w", err)
	}
	reservations.claims, journal.atStart, journal.profilesAtStart = claims.Records, gpus.Records, profiles.Records
	stored := &Node{Reservations: reservations, Journal: journal, Repairs: slices.Concat(claims.SetAside(), gpus.SetAside(), profiles.SetAside())}

	for uuid := range gpus.Damaged {
		stored.Repairs = append(stored.Repairs, fmt.Sprintf(
			"partitions of %s that no claim holds now count as foreign, and stay; if they are Kerf's, destroy them with nvidia-smi mig -dci and -dgi", uuid))
	}
	stored.rebuildClaims(backups)
	if err := stored.rebuildGPUs(backups); err != nil {
		return nil, err
	}
	for uid := range claims.Damaged {
		if _, rebuilt := reservations.claims[uid]; !rebuilt {
			return stored, stored.disownIdle()
		}
	}
	return stored, nil
}

func (s *Node) rebuildClaims(backups []record.Backup) {
	for _, backup := range backups {
		claim := backup.Claim
		// A record is ahead of its spec after a crash in a move, and containers get what the spec names.
		if earlier, ok := s.Reservations.claims[claim.UID]; ok && earlier.Generation <= claim.Generation {
			continue
		}
		s.Reservations.claims[claim.UID] = claim
		s.Repairs = append(s.Repairs, fmt.Sprintf("rebuilt the record of claim %s from its CDI spec", claim))
		if err := s.Reservations.Persist(claim); err != nil {
			s.keptInMemory(err)
		}
	}
}

// keptInMemory lets pods end on a full disk. The next start rebuilds the record again.
func (s *Node) keptInMemory(cause error) {
	s.Repairs = append(s.Repairs, fmt.Sprintf("kept a rebuilt record in memory only: %v", cause))
}

// rebuildGPUs takes back only the partitions and settings of the backups' own
// claims. The others that a backup lists may since have become somebody else's.
func (s *Node) rebuildGPUs(backups []record.Backup) error {
	rebuilt := map[string]record.Changes{}
	for _, backup := range backups {
		for _, hold := range backup.Claim.AllHolds() {
			copied := backup.GPUs[hold.GPU]
			if _, ok := s.Journal.atStart[hold.GPU]; ok || hold.Admin || copied.Empty() {
				continue
			}
			own := rebuilt[hold.GPU]
			own.BootID = copied.BootID
			own.Before.MIGMode = cmp.Or(own.Before.MIGMode, copied.Before.MIGMode)
			if hold.TimeSlice != "" {
				own.Before.TimeSlice = cmp.Or(own.Before.TimeSlice, copied.Before.TimeSlice)
			}
			if hold.ComputeMode != "" {
				own.Before.ComputeMode = cmp.Or(own.Before.ComputeMode, copied.Before.ComputeMode)
			}
			if copied.Owns(gpu.Partition(hold.Partition)) && !own.Owns(gpu.Partition(hold.Partition)) {
				own.Partitions = append(own.Partitions, hold.Partition)
			}
			if !own.Empty() {
				rebuilt[hold.GPU] = own
			}
		}
	}
	for uuid, own := range rebuilt {
		s.Repairs = append(s.Repairs, fmt.Sprintf("rebuilt the record of %s from CDI specs", uuid))
		if err := s.replace(uuid, own); err != nil {
			return err
		}
	}
	return nil
}

// disownIdle gives up the partitions that no known claim holds, because the
// claim whose record is lost might: they are never destroyed from now on.
func (s *Node) disownIdle() error {
	for uuid, own := range s.Journal.atStart {
		held := s.Reservations.Held(uuid)
		own.Partitions = slices.DeleteFunc(own.Partitions, func(p record.Partition) bool {
			return !slices.ContainsFunc(held, func(use gpu.Use) bool { return use.Partition == gpu.Partition(p) })
		})
		if err := s.replace(uuid, own); err != nil {
			return err
		}
	}
	return nil
}

func (s *Node) replace(uuid string, own record.Changes) error {
	s.Journal.atStart[uuid] = own
	if !own.Empty() {
		err := s.Journal.Save(uuid, own)
		if err == nil {
			return nil
		}
		s.keptInMemory(err)
	}
	// An outdated record could list a partition that Kerf must not destroy.
	return s.Journal.Delete(uuid)
}
