package store

import (
	"github.com/shoal-cache/shoal/store/internal/bitmap"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/generic"
	"github.com/shoal-cache/shoal/store/internal/geo"
	"github.com/shoal-cache/shoal/store/internal/hash"
	"github.com/shoal-cache/shoal/store/internal/hll"
	"github.com/shoal-cache/shoal/store/internal/imports"
	"github.com/shoal-cache/shoal/store/internal/lease"
	"github.com/shoal-cache/shoal/store/internal/list"
	"github.com/shoal-cache/shoal/store/internal/memory"
	"github.com/shoal-cache/shoal/store/internal/script"
	"github.com/shoal-cache/shoal/store/internal/set"
	"github.com/shoal-cache/shoal/store/internal/sorting"
	"github.com/shoal-cache/shoal/store/internal/str"
	"github.com/shoal-cache/shoal/store/internal/stream"
	"github.com/shoal-cache/shoal/store/internal/zset"
)

var catalog = core.NewCatalog(
	bitmap.Family,
	generic.Family,
	geo.Family,
	hash.Family,
	hll.Family,
	imports.Family,
	lease.Family,
	list.Family,
	memory.Family,
	set.Family,
	sorting.Family,
	script.Family,
	str.Family,
	stream.Family,
	zset.Family,
)
