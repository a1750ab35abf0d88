// An HTTP server whose query names a fault. Usage: server PORT
package main

import (
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

var (
	prices    sync.Mutex
	checkouts int
)

func reloadPrices() {
	prices.Lock()
	defer prices.Unlock()
	for start := time.Now(); time.Since(start) < 300*time.Millisecond; {
	}
}

func handle(reply http.ResponseWriter, request *http.Request) {
	if request.URL.Path == "/report" {
		time.Sleep(300 * time.Millisecond)
	}
	if strings.HasPrefix(request.URL.Path, "/checkout/") {
		prices.Lock()
		checkouts++
		prices.Unlock()
	}
	switch request.URL.RawQuery {
	case "sleep":
		time.Sleep(250 * time.Millisecond)
	case "hold-lock":
		time.AfterFunc(20*time.Millisecond, reloadPrices)
	}
	io.WriteString(reply, "ok\n")
}

func main() {
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(handle)))
}
