package prepare

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/state"
)

// ClaimIsAtFault says that an error of Prepare comes of the claim, its pod or
// its timing, and so tells nothing of how the next claim would fare.
func ClaimIsAtFault(err error) bool {
	_, final := errors.AsType[finalError](err)
	_, conflict := errors.AsType[*state.ConflictError](err)
	return final || conflict || errors.Is(err, gpu.ErrImpossible) || errors.Is(err, context.Canceled) || apierrors.IsNotFound(err)
}
