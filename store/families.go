package store

import (
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/generic"
	"github.com/shoal-cache/shoal/store/internal/hash"
	"github.com/shoal-cache/shoal/store/internal/memory"
	"github.com/shoal-cache/shoal/store/internal/str"
)

var catalog = core.NewCatalog(
	generic.Family,
	hash.Family,
	memory.Family,
	str.Family,
)
