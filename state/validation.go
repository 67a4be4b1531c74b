package state

import (
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// finishValidate drops a verdict on other capabilities than the volume has now.
func (t *txn) finishValidate(c *structs.FinishValidate) {
	v := t.volumeByRef(c.Volume)
	if v == nil || v.Status.Validation != structs.ValidationDue || !slices.Equal(c.Capabilities, v.Spec.Capabilities) {
		return
	}
	next := changed(v, func(v *structs.Volume) {
		v.Status.Validation, v.Status.Denial, v.Status.Failure = structs.ValidationPassed, "", nil
	})
	switch {
	case c.Rejection == nil:
	case t.onlyWarnsOfDenial(v):
		next.Status.Validation, next.Status.Denial = structs.ValidationOverridden, c.Rejection.Printable().Message
	default:
		t.reject(next, *c.Rejection)
	}
	t.putVolumeQuietly(next)
}

// onlyWarnsOfDenial holds for a volume that was claimed before the verdict came. To refuse the
// next claim would have two equal workloads differ by nothing but their timing.
func (t *txn) onlyWarnsOfDenial(v *structs.Volume) bool {
	return t.overridesDenials() && (v.Spec.OverrideDenial || t.usageOf(t.firstName(v)) != structs.Usage{})
}

func (t *txn) reject(v *structs.Volume, failure structs.Failure) {
	failure.Final = true
	v.Status.Validation, v.Status.Failure = structs.ValidationRejected, t.failed(nil, failure, structs.Event{Volume: v.Key()})
}
