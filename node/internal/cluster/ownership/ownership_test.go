package ownership

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/cluster/slotlist"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/slots"
)

func TestAnOrderDoesNotWantAgainWhatHasArrived(t *testing.T) {
	l := slotlist.List{Imports: []slotlist.Import{{ID: "order", Slots: span(0, 9)}}}
	l = mustEdit(t, stateOf(t, l, map[string]string{shardB: "0-9@1"}), accepting("0-3@2"))
	l = mustEdit(t, stateOf(t, l, map[string]string{shardB: "0-3@3 4-9@1"}), nothing) // B has taken them back
	assert.Empty(t, l.Claims)
	assert.Equal(t, span(4, 9), l.Imports[0].Slots)
	assert.Equal(t, span(0, 9), l.Imports[0].Ordered())
}

func TestAHandoffEndsEitherWay(t *testing.T) {
	l := slotlist.List{Claims: claims("0-4@1 5-9@7")}
	bid, err := l.Freeze(*handoffToB(3, 6))
	require.NoError(t, err)
	assert.Equal(t, claims("3-4@2 5-6@8"), bid)
	assert.Equal(t, []slots.Range{{Last: 2}, {First: 7, Last: 9}}, stateOf(t, l, nil).View.Slots.Ranges())
	_, err = l.Freeze(*handoffToB(0, 0))
	assert.ErrorIs(t, err, slotlist.ErrMoving)

	refused, accepted := l, l
	refused.CloseHandoff(false)
	assert.Equal(t, slotlist.List{Claims: claims("0-4@1 5-9@7")}, refused)
	accepted.CloseHandoff(true)
	assert.Equal(t, slotlist.List{Claims: claims("0-2@1 7-9@7"), Heir: shardB}, accepted)
	_, err = accepted.Freeze(*handoffToB(2, 3))
	assert.ErrorContains(t, err, "given up a slot")
}

func TestABatchOfSlotsThatTheTargetHoldsIsRefused(t *testing.T) {
	_, err := edited(stateOf(t, slotlist.List{Claims: claims("0-9@5")}, nil), accepting("9-12@2"))
	assert.ErrorContains(t, err, "has come to own")
}

func TestOnlyTheKeysThatDelSlotsLeftOutliveAddSlots(t *testing.T) {
	l := mustEdit(t, stateOf(t, slotlist.List{Claims: claims("0-9@1")}, nil), deleting(spanSet(5, 9)))
	s := stateOf(t, l, nil)
	assert.Equal(t, span(0, 9), rangesOf(s.Kept()))
	assert.Empty(t, rangesOf(s.Lost()))
	stale, err := CheckAdd(s, spanSet(5, 20))
	require.NoError(t, err)
	assert.Equal(t, span(10, 20), stale.Ranges())
	assert.Equal(t, slotlist.List{Version: 1, Claims: claims("0-4@1 5-20@2")}, mustEdit(t, s, adding(spanSet(5, 20))))

	s = stateOf(t, l, map[string]string{shardB: "8-9@2"})
	assert.Equal(t, span(8, 9), rangesOf(s.Lost()), "B may take writes")
	assert.Equal(t, span(5, 7), mustEdit(t, s, nothing).Unassigned)
}

func TestSlotsCannotBeAssignedTwice(t *testing.T) {
	s := stateOf(t, slotlist.List{Claims: claims("0-9@1"), Handoff: handoffToB(8, 9)}, map[string]string{shardB: "10-19@1"})
	for want, edit := range map[string]func(*state.State, *slotlist.List) error{
		"Slot 0 is already busy":        adding(spanSet(0, 0)),
		"Slot 9 is already busy":        adding(spanSet(9, 9)),
		"Slot 19 is already busy":       adding(spanSet(19, 20)),
		"Slot 20 is already unassigned": deleting(spanSet(20, 21)),
		"belongs to another shard":      deleting(spanSet(10, 10)),
		"are moving":                    deleting(spanSet(7, 8)),
	} {
		_, err := edited(s, edit)
		assert.ErrorContains(t, err, want)
	}
}

func TestABeatenClaimLeavesTheLog(t *testing.T) {
	s := stateOf(t, slotlist.List{Claims: claims("0-9@1"), Handoff: handoffToB(0, 1)}, map[string]string{shardB: "0-1@2 8-9@2"})
	assert.Equal(t, span(8, 9), rangesOf(s.Lost()))
	l := mustEdit(t, s, nothing)
	assert.Equal(t, span(2, 7), stateOf(t, l, nil).View.Slots.Ranges(), "and does not return when B is forgotten")
}

func TestOnlyAnOperatorEndsAStrandedHandoff(t *testing.T) {
	l := slotlist.List{Claims: claims("0-9@1"), Handoff: handoffToB(4, 7)}
	waiting := stateOf(t, l, map[string]string{shardB: ""})
	assert.Empty(t, refuse(waiting, 5, true))
	assert.Regexp(t, "^TRYAGAIN The slot is moving", refuse(waiting, 5, false))

	s := stateOf(t, l, nil)
	assert.Regexp(t, "^CLUSTERDOWN .*CLUSTER ADDSLOTSRANGE 4 7 on 192.0.2.1:7000", refuse(s, 5, true))
	assert.Equal(t, handoffToB(4, 7), mustEdit(t, s, nothing).Handoff)
	stale, err := CheckAdd(s, spanSet(4, 7))
	require.NoError(t, err)
	assert.Equal(t, span(4, 7), stale.Ranges())

	part := mustEdit(t, s, adding(spanSet(4, 5)))
	assert.Equal(t, claims("0-3@1 4-5@3 6-9@1"), part.Claims, "the target has claimed them at epoch 2")
	assert.Equal(t, handoffToB(6, 7), part.Handoff)
	assert.Equal(t, slotlist.List{Version: 1, Claims: claims("0-3@1 8-9@1")}, mustEdit(t, s, deleting(spanSet(4, 7))))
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
		_, err := slotlist.Parse([]byte(meta))
		assert.Error(t, err, meta)
	}
}

func TestAnUntidySlotListIsTidied(t *testing.T) {
	l := slotlist.List{Claims: claims("5-9@2 0-6@2 20-30@0"), Unassigned: span(8, 12)}
	want := slotlist.List{Version: 1, Claims: claims("0-9@2"), Unassigned: span(10, 12)}
	assert.Equal(t, want, mustEdit(t, stateOf(t, l, nil), nothing))
}

func TestAnEditThatBreaksAnInvariantPanics(t *testing.T) {
	s := stateOf(t, slotlist.List{Claims: claims("0-9@5"), Handoff: handoffToB(0, 1)}, map[string]string{shardB: ""})
	for rule, breach := range map[string]func(*slotlist.List){
		"an epoch never falls; that of slot 0 went from 5 to 4":     func(l *slotlist.List) { l.Claims = claims("0-9@4") },
		"claims are in order, apart, and have an epoch; 9-12 has 6": func(l *slotlist.List) { l.Claims = claims("0-9@5 9-12@6") },
		"no slot is both claimed and unassigned":                    func(l *slotlist.List) { l.Unassigned = span(9, 9) },
		"a handoff never grows":                                     func(l *slotlist.List) { l.Handoff = handoffToB(0, 2) },
		"a handoff is closed before the next begins":                func(l *slotlist.List) { l.Handoff = &slotlist.Handoff{ID: "next"} },
	} {
		assert.PanicsWithValue(t, "slotlist: broken invariant: "+rule, func() {
			_, _ = edited(s, func(_ *state.State, l *slotlist.List) error { breach(l); return nil })
		})
	}
}
