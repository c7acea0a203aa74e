package store

import (
	"github.com/shoal-cache/shoal/store/internal/bitmap"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/generic"
	"github.com/shoal-cache/shoal/store/internal/hash"
	"github.com/shoal-cache/shoal/store/internal/hll"
	"github.com/shoal-cache/shoal/store/internal/memory"
	"github.com/shoal-cache/shoal/store/internal/str"
	"github.com/shoal-cache/shoal/store/internal/stream"
)

var catalog = core.NewCatalog(
	generic.Family,
	hash.Family,
	memory.Family,
	str.Family,
	stream.Family,
	bitmap.Family,
	hll.Family,
)
