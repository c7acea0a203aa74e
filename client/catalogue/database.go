package main

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

var (
	errDown      = errors.New("the database is down")
	errNoProduct = errors.New("no such product")
)

type product struct {
	ID    int    `json:"id"`
	Name  string `json:"name"`
	Cents int    `json:"cents"`
}

// database stands in for a real one. It is slow, counts its queries, and can be switched off.
type database struct {
	latency time.Duration
	queries atomic.Int64
	down    atomic.Bool

	mu       sync.Mutex
	products map[int]product
}

func newDatabase(size int, latency time.Duration) *database {
	db := &database{latency: latency, products: map[int]product{}}
	for id := 1; id <= size; id++ {
		db.products[id] = product{ID: id, Name: "Product " + strconv.Itoa(id), Cents: 100 * id}
	}
	return db
}

// query runs one statement.
func (db *database) query(ctx context.Context, statement func() error) error {
	db.queries.Add(1)
	select {
	case <-time.After(db.latency):
	case <-ctx.Done():
		return ctx.Err()
	}
	if db.down.Load() {
		return errDown
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	return statement()
}

func (db *database) find(ctx context.Context, ids []int) (found []product, err error) {
	err = db.query(ctx, func() error {
		for _, id := range ids {
			if p, ok := db.products[id]; ok {
				found = append(found, p)
			}
		}
		return nil
	})
	return found, err
}

func (db *database) setPrice(ctx context.Context, id, cents int) error {
	return db.query(ctx, func() error {
		p, ok := db.products[id]
		if !ok {
			return errNoProduct
		}
		p.Cents = cents
		db.products[id] = p
		return nil
	})
}

func (db *database) cutPrices(ctx context.Context, percent int) error {
	return db.query(ctx, func() error {
		for id, p := range db.products {
			p.Cents -= p.Cents * percent / 100
			db.products[id] = p
		}
		return nil
	})
}
