package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
)

func TestAnOrderDoesNotWantAgainWhatHasArrived(t *testing.T) {
	o := ownership{Imports: []Import{{ID: "order", Slots: span(0, 9)}}}
	o = mustEdit(t, pictureOf(t, o, map[string]string{shardB: "0-9@1"}), accepting("0-3@2"))
	o = mustEdit(t, pictureOf(t, o, map[string]string{shardB: "0-3@3 4-9@1"}), nothing) // B has taken them back
	assert.Empty(t, o.Claims)
	assert.Equal(t, span(4, 9), o.Imports[0].Slots)
	assert.Equal(t, span(0, 9), o.Imports[0].Ordered())
}

func TestAHandoffEndsEitherWay(t *testing.T) {
	o := ownership{Claims: claims("0-4@1 5-9@7")}
	bid, err := o.freeze(*handoffToB(3, 6))
	require.NoError(t, err)
	assert.Equal(t, claims("3-4@2 5-6@8"), bid)
	assert.Equal(t, []slots.Range{{Last: 2}, {First: 7, Last: 9}}, pictureOf(t, o, nil).View.Slots.Ranges())
	_, err = o.freeze(*handoffToB(0, 0))
	assert.ErrorIs(t, err, errMoving)

	refused, accepted := o, o
	refused.settle(false)
	assert.Equal(t, ownership{Claims: claims("0-4@1 5-9@7")}, refused)
	accepted.settle(true)
	assert.Equal(t, ownership{Claims: claims("0-2@1 7-9@7"), Heir: shardB}, accepted)
	_, err = accepted.freeze(*handoffToB(2, 3))
	assert.ErrorContains(t, err, "given up a slot")
}

func TestABatchOfSlotsThatTheTargetHoldsIsRefused(t *testing.T) {
	_, err := pictureOf(t, ownership{Claims: claims("0-9@5")}, nil).edited(accepting("9-12@2"))
	assert.ErrorContains(t, err, "has come to own")
}

func TestOnlyTheKeysThatDelSlotsLeftOutliveAddSlots(t *testing.T) {
	o := mustEdit(t, pictureOf(t, ownership{Claims: claims("0-9@1")}, nil), deleting(spanSet(5, 9)))
	p := pictureOf(t, o, nil)
	assert.Equal(t, span(0, 9), rangesOf(p.Kept()))
	assert.Empty(t, rangesOf(p.Lost()))
	stale, err := p.CheckAdd(spanSet(5, 20))
	require.NoError(t, err)
	assert.Equal(t, span(10, 20), stale.Ranges())
	assert.Equal(t, ownership{Version: 1, Claims: claims("0-4@1 5-20@2")}, mustEdit(t, p, adding(spanSet(5, 20))))

	p = pictureOf(t, o, map[string]string{shardB: "8-9@2"})
	assert.Equal(t, span(8, 9), rangesOf(p.Lost()), "B may take writes")
	assert.Equal(t, span(5, 7), mustEdit(t, p, nothing).Unassigned)
}

func TestSlotsCannotBeAssignedTwice(t *testing.T) {
	p := pictureOf(t, ownership{Claims: claims("0-9@1"), Handoff: handoffToB(8, 9)}, map[string]string{shardB: "10-19@1"})
	for want, edit := range map[string]func(*Picture, *ownership) error{
		"Slot 0 is already busy":        adding(spanSet(0, 0)),
		"Slot 9 is already busy":        adding(spanSet(9, 9)),
		"Slot 19 is already busy":       adding(spanSet(19, 20)),
		"Slot 20 is already unassigned": deleting(spanSet(20, 21)),
		"belongs to another shard":      deleting(spanSet(10, 10)),
		"are moving":                    deleting(spanSet(7, 8)),
	} {
		_, err := p.edited(edit)
		assert.ErrorContains(t, err, want)
	}
}

func TestABeatenClaimLeavesTheLog(t *testing.T) {
	p := pictureOf(t, ownership{Claims: claims("0-9@1"), Handoff: handoffToB(0, 1)}, map[string]string{shardB: "0-1@2 8-9@2"})
	assert.Equal(t, span(8, 9), rangesOf(p.Lost()))
	o := mustEdit(t, p, nothing)
	assert.Equal(t, span(2, 7), pictureOf(t, o, nil).View.Slots.Ranges(), "and does not return when B is forgotten")
}

func TestOnlyAnOperatorEndsAStrandedHandoff(t *testing.T) {
	o := ownership{Claims: claims("0-9@1"), Handoff: handoffToB(4, 7)}
	waiting := pictureOf(t, o, map[string]string{shardB: ""})
	assert.Empty(t, waiting.refuse(5, true, time.Time{}))
	assert.Equal(t, errFrozen, waiting.refuse(5, false, time.Time{}))

	p := pictureOf(t, o, nil)
	assert.Regexp(t, "^CLUSTERDOWN .*CLUSTER ADDSLOTSRANGE 4 7 on 192.0.2.1:7000", string(p.refuse(5, true, time.Time{})))
	assert.Equal(t, handoffToB(4, 7), mustEdit(t, p, nothing).Handoff)
	stale, err := p.CheckAdd(spanSet(4, 7))
	require.NoError(t, err)
	assert.Equal(t, span(4, 7), stale.Ranges())

	part := mustEdit(t, p, adding(spanSet(4, 5)))
	assert.Equal(t, claims("0-3@1 4-5@3 6-9@1"), part.Claims, "the target has claimed them at epoch 2")
	assert.Equal(t, handoffToB(6, 7), part.Handoff)
	assert.Equal(t, ownership{Version: 1, Claims: claims("0-3@1 8-9@1")}, mustEdit(t, p, deleting(spanSet(4, 7))))
}

func TestABrokenSlotListIsAnError(t *testing.T) {
	for _, meta := range []string{
		`{`,
		`{"version":2}`,
		`{"version":1,"claims":[{"first":0,"last":16384,"epoch":1}]}`,
		`{"version":1,"handoff":{"slots":[{"first":-1,"last":3}]}}`,
		`{"version":1,"imports":[{"slots":[{"first":5,"last":1}]}]}`,
		`{"version":1,"unassigned":[{"first":0,"last":99999}]}`,
	} {
		_, err := parseOwnership([]byte(meta))
		assert.Error(t, err, meta)
	}
}

func TestAnUntidySlotListIsTidied(t *testing.T) {
	o := ownership{Claims: claims("5-9@2 0-6@2 20-30@0"), Unassigned: span(8, 12)}
	want := ownership{Version: 1, Claims: claims("0-9@2"), Unassigned: span(10, 12)}
	assert.Equal(t, want, mustEdit(t, pictureOf(t, o, nil), nothing))
}

func TestAnEditThatBreaksAnInvariantPanics(t *testing.T) {
	p := pictureOf(t, ownership{Claims: claims("0-9@5"), Handoff: handoffToB(0, 1)}, map[string]string{shardB: ""})
	for rule, breach := range map[string]func(*ownership){
		"an epoch never falls; that of slot 0 went from 5 to 4":     func(o *ownership) { o.Claims = claims("0-9@4") },
		"claims are in order, apart, and have an epoch; 9-12 has 6": func(o *ownership) { o.Claims = claims("0-9@5 9-12@6") },
		"no slot is both claimed and unassigned":                    func(o *ownership) { o.Unassigned = span(9, 9) },
		"a handoff never grows":                                     func(o *ownership) { o.Handoff = handoffToB(0, 2) },
		"a handoff is settled before the next begins":               func(o *ownership) { o.Handoff = &Handoff{ID: "next"} },
	} {
		assert.PanicsWithValue(t, "cluster: broken invariant: "+rule, func() {
			_, _ = p.edited(func(_ *Picture, o *ownership) error { breach(o); return nil })
		})
	}
}
