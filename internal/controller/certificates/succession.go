package certificates

import (
	"slices"
	"time"
)

// A succession is what the Secret holds. The authorities of all three generations are trusted,
// so a replica or a peer that is one rotation ahead or behind notices nothing.
type succession struct {
	// previous has only its authority.
	previous, current, next generation
}

// fields has the keys of the Secret.
func (s *succession) fields() map[string]*[]byte {
	fields := map[string]*[]byte{"previous-ca.crt": &s.previous.authority}
	for name, g := range map[string]*generation{"current": &s.current, "next": &s.next} {
		fields[name+"-ca.crt"] = &g.authority
		fields[name+"-server.crt"], fields[name+"-server.key"] = &g.server.cert, &g.server.key
		fields[name+"-client.crt"], fields[name+"-client.key"] = &g.client.cert, &g.client.key
	}
	return fields
}

func decode(data map[string][]byte) (s succession) {
	for key, field := range s.fields() {
		*field = data[key]
	}
	return s
}

func (s *succession) encode() map[string][]byte {
	data := map[string][]byte{}
	for key, field := range s.fields() {
		if len(*field) > 0 {
			data[key] = *field
		}
	}
	return data
}

func (s *succession) bundle() []byte {
	return slices.Concat(s.previous.authority, s.current.authority, s.next.authority)
}

// advance makes the changes that are due, and says whether there were any. A generation waits for
// a third of its life, and until trusted says that the peers have it. It then serves for a third.
func (s *succession) advance(hosts []string, lifetime time.Duration, trusted bool) (changed bool, err error) {
	for err == nil {
		current, next := s.current.leaf(hosts[0]), s.next.leaf(hosts[0])
		switch {
		case next == nil:
			s.next, err = newGeneration(hosts, lifetime)
			trusted = false
		case current == nil, trusted && time.Since(next.NotBefore.Add(clockSkew)) >= lifetime/3:
			s.previous, s.current, s.next = generation{authority: s.current.authority}, s.next, generation{}
		default:
			return changed, nil
		}
		changed = true
	}
	return false, err
}
