package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/node/shoaltest"
)

func TestADayInTheShop(t *testing.T) {
	cluster := shoaltest.Start(t, 1, 0)
	cache, err := client.New(client.Options{Addrs: cluster.Addrs()})
	require.NoError(t, err)
	defer cache.Close()
	db := newDatabase(3, time.Millisecond)
	shop := newService(cache, db, time.Minute)
	call := func(method, target string) string {
		reply := httptest.NewRecorder()
		shop.ServeHTTP(reply, httptest.NewRequest(method, target, nil))
		if reply.Code != http.StatusOK {
			return http.StatusText(reply.Code)
		}
		return strings.TrimSpace(reply.Body.String())
	}
	second := func(cents string) string { return `[{"id":2,"name":"Product 2","cents":` + cents + `}]` }

	var visitors sync.WaitGroup
	for range 20 {
		visitors.Go(func() { assert.Equal(t, second("200"), call("GET", "/products?ids=404,2")) })
	}
	visitors.Wait()
	assert.JSONEq(t, `{"queries":1,"down":false}`, call("GET", "/database"))

	call("PUT", "/products/2?cents=1000")
	assert.Equal(t, second("1000"), call("GET", "/products?ids=2"))
	call("POST", "/sale?percent=10")
	assert.Equal(t, second("900"), call("GET", "/products?ids=2"))
	assert.Equal(t, "Bad Request", call("GET", "/products?ids=two"))
	assert.Equal(t, "Not Found", call("PUT", "/products/404?cents=1"))

	call("PUT", "/database?down=true")
	_, err = cache.Expire(t.Context(), keyOf(2), time.Minute) // its TTL is over, and most of its grace
	require.NoError(t, err)
	assert.Equal(t, second("900"), call("GET", "/products?ids=2"))
	assert.Equal(t, "Service Unavailable", call("GET", "/products?ids=1"))

	call("PUT", "/database?down=false")
	require.NoError(t, cluster.Close())
	shop = newService(cache, db, 50*time.Millisecond)
	assert.Contains(t, call("GET", "/products?ids=3"), "Product 3")
}
