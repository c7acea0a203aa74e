package core

import (
	"context"
	"math"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheHeapIsLimitedDuringACopy(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	limited := func() bool {
		synctest.Wait()
		return debug.SetMemoryLimit(-1) != math.MaxInt64
	}
	synctest.Test(t, func(t *testing.T) {
		db := New(NewCatalog())
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go db.Govern(ctx)
		assert.False(t, limited())
		db.noteCopying()
		time.Sleep(governPeriod)
		assert.True(t, limited())
		time.Sleep(governPeriod)
		assert.True(t, limited(), "the next slot may follow")
		time.Sleep(copyLinger + governPeriod)
		assert.False(t, limited())
	})
}
