package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/client"
)

const (
	ttl       = time.Minute
	pricesTag = "prices"
	maxPage   = 100
	maxNumber = 1_000_000_000
)

var errBadRequest = errors.New("bad request")

type service struct {
	db       *database
	cache    *client.Client
	products *client.Typed[product]
	options  []client.LoadOption
}

// newService waits for the cache no longer than patience.
func newService(cache *client.Client, db *database, patience time.Duration) http.Handler {
	s := &service{db: db, cache: cache, products: client.NewTyped(cache, client.JSON[product]{})}
	s.options = []client.LoadOption{
		client.Tags(pricesTag),
		client.CacheNotFound(ttl),       // ids that do not exist cost one query
		client.ShareErrors(),            // and so does a failure, however many wait
		client.StaleIfError(time.Hour),  // an old price is better than no page
		client.Detach(10 * time.Second), // a visitor who leaves does not waste the query
		client.LoadWhenDown(patience),   // without the cache the shop is only slower
	}
	mux := http.NewServeMux()
	mux.Handle("GET /products", asJSON(s.page))
	mux.Handle("PUT /products/{id}", asJSON(s.setPrice))
	mux.Handle("POST /sale", asJSON(s.sale))
	mux.Handle("GET /database", asJSON(s.status))
	mux.Handle("PUT /database", asJSON(s.switchDatabase))
	return mux
}

func keyOf(id int) string { return "product:" + strconv.Itoa(id) }

// page lists the products that exist, in the order asked.
func (s *service) page(r *http.Request) ([]product, error) {
	var keys []string
	idOf := map[string]int{}
	for text := range strings.SplitSeq(r.FormValue("ids"), ",") {
		id, err := number("an id", text, maxNumber)
		if err != nil {
			return nil, err
		}
		if keys, idOf[keyOf(id)] = append(keys, keyOf(id)), id; len(keys) > maxPage {
			return nil, fmt.Errorf("%w: a page has %d products at most", errBadRequest, maxPage)
		}
	}

	found, err := s.products.GetOrLoadMany(r.Context(), keys, ttl, func(ctx context.Context, missing []string) (map[string]product, error) {
		var ids []int
		for _, key := range missing {
			ids = append(ids, idOf[key])
		}
		rows, err := s.db.find(ctx, ids)
		loaded := map[string]product{}
		for _, p := range rows {
			loaded[keyOf(p.ID)] = p
		}
		return loaded, err
	}, s.options...)

	page := []product{}
	for _, key := range keys {
		if p, ok := found[key]; ok {
			page = append(page, p)
		}
	}
	return page, err
}

// setPrice changes the database first. Del then also wins over a load that read the old price.
func (s *service) setPrice(r *http.Request) (string, error) {
	id, idErr := number("the id", r.PathValue("id"), maxNumber)
	cents, err := number("cents", r.FormValue("cents"), maxNumber)
	if err = errors.Join(idErr, err); err != nil {
		return "", err
	}
	if err := s.db.setPrice(r.Context(), id, cents); err != nil {
		return "", err
	}
	// The price has changed, so the key must go even if the caller has left.
	_, err = s.cache.Del(context.WithoutCancel(r.Context()), keyOf(id))
	return "ok", err
}

func (s *service) sale(r *http.Request) (string, error) {
	percent, err := number("percent", r.FormValue("percent"), 100)
	if err != nil {
		return "", err
	}
	if err := s.db.cutPrices(r.Context(), percent); err != nil {
		return "", err
	}
	return "ok", s.cache.Invalidate(context.WithoutCancel(r.Context()), pricesTag)
}

type databaseStatus struct {
	Queries int64 `json:"queries"`
	Down    bool  `json:"down"`
}

func (s *service) status(*http.Request) (databaseStatus, error) {
	return databaseStatus{s.db.queries.Load(), s.db.down.Load()}, nil
}

func (s *service) switchDatabase(r *http.Request) (string, error) {
	down, err := strconv.ParseBool(r.FormValue("down"))
	if err != nil {
		return "", fmt.Errorf("%w: down must be true or false", errBadRequest)
	}
	s.db.down.Store(down)
	return "ok", nil
}

func number(name, text string, most int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < 0 || n > most {
		return 0, fmt.Errorf("%w: %s must be a number from 0 to %d", errBadRequest, name, most)
	}
	return n, nil
}

func asJSON[T any](handle func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch result, err := handle(r); {
		case errors.Is(err, errBadRequest):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, errNoProduct):
			http.Error(w, err.Error(), http.StatusNotFound)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result) // the caller has left
		}
	}
}
