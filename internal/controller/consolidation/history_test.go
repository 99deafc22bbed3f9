package consolidation

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// TestTheHistoryAloneKeepsTheLimits moves whatever the record allows, and checks against a full log.
func TestTheHistoryAloneKeepsTheLimits(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 0))
	for _, options := range []Options{{MovesPerHour: 5, Cooldown: 3 * time.Hour}, {MovesPerHour: 1000, Cooldown: rememberFor}} {
		var h history
		var log []time.Time
		last, now := map[types.UID]time.Time{}, time.Unix(0, 0)
		for range 200 {
			now = now.Add(time.Duration(random.IntN(30)) * time.Minute)
			r := h.limits(options, now)
			var step history
			for _, owner := range random.Perm(4 * options.MovesPerHour)[:min(r.movesLeft, 50)] {
				uid := types.UID(strconv.Itoa(owner))
				if r.cooling[uid] {
					continue
				}
				since := now.Sub(last[uid])
				if since < options.Cooldown {
					t.Fatalf("a workload is moved again after %v", since)
				}
				if since < rememberFor && !slices.Contains(r.movedFrom[uid], "source") {
					t.Fatalf("after %v, a workload may go back", since)
				}
				step = append(step, history{{OwnerUID: uid, From: "source", At: metav1.NewTime(now)}}...)
				last[uid], log = now, append(log, now)
			}
			if h = h.with(step, now); len(h) > mostRecentMoves {
				t.Fatalf("the record has %d moves", len(h))
			}
			if n := options.MovesPerHour; len(step) > 0 && len(log) > n && now.Sub(log[len(log)-n-1]) < time.Hour {
				t.Fatalf("over %d moves in an hour", n)
			}
		}
		if len(log) <= 2*options.MovesPerHour {
			t.Errorf("only %d moves were allowed", len(log))
		}
	}
}

func TestAFailedMoveIsRememberedWhileItsWorkloadHasPods(t *testing.T) {
	now := time.Unix(0, 0).Add(10 * rememberFor)
	h := history{{OwnerUID: "here", Outcome: v1alpha1.MoveMissed}, {OwnerUID: "gone", Outcome: v1alpha1.MoveNotReady}}
	for range 3 {
		h = h.with(slices.Repeat(history{{At: metav1.NewTime(now)}}, mostRecentMoves/2), now)
	}
	if len(h) != mostRecentMoves {
		t.Errorf("the record has %d moves", len(h))
	}
	if failed := h.withoutExpired(sets.New[types.UID]("here"), now).limits(Options{}, now).failed; !failed["here"] || len(failed) != 1 {
		t.Errorf("these are not moved again: %v", failed)
	}
}
