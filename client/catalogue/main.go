// Catalogue is an example service: products in a slow database, behind the cache.
//
//	shoal dev &
//	go run ./client/catalogue
//	curl 'localhost:8080/products?ids=1,2,3'          # one query; again, none
//	curl -X PUT 'localhost:8080/products/2?cents=999' # deletes one key
//	curl -X POST 'localhost:8080/sale?percent=10'     # invalidates a tag
//	curl -X PUT 'localhost:8080/database?down=true'   # what is cached is still served
//	curl localhost:8080/database                      # counts the queries
//
// The database is a map in the process, so run one at a time.
package main

import (
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/shoal-cache/shoal/client"
)

func main() {
	addr := flag.String("cache", "127.0.0.1:7000", "the `address` of any node, of Shoal or Redis")
	listen := flag.String("listen", "127.0.0.1:8080", "the `address` to serve on")
	flag.Parse()
	log.Fatal(serve(*addr, *listen))
}

func serve(addr, listen string) error {
	cache, err := client.New(client.Options{Addrs: []string{addr}})
	if err != nil {
		return err
	}
	defer cache.Close()
	log.Print("serving on http://", listen)
	handler := newService(cache, newDatabase(1000, 50*time.Millisecond), 500*time.Millisecond)
	server := http.Server{Addr: listen, Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	return server.ListenAndServe()
}
