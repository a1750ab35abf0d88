// The first goroutine waits 200 ms for another, in the way that the argument names.
package main

import (
	"os"
	"sync"
	"time"
)

const stall = 200 * time.Millisecond

var table sync.Mutex

//go:noinline
func compute() {
	for start := time.Now(); time.Since(start) < stall; {
	}
}

//go:noinline
func refresh(held chan bool, work func()) {
	table.Lock()
	held <- true
	work()
	table.Unlock()
}

//go:noinline
func lookUp() {
	table.Lock()
	table.Unlock()
}

//go:noinline
func produce(results chan int) {
	compute()
	results <- 1
}

//go:noinline
func abandoned() { select {} }

func main() {
	go abandoned()
	held := make(chan bool)
	switch os.Args[1] {
	case "mutex":
		go refresh(held, func() { time.Sleep(stall) })
		<-held
		lookUp()
	case "queue": // the lock comes through other waiters
		go refresh(held, compute)
		<-held
		for i := 0; i < 8; i++ {
			go lookUp()
		}
		time.Sleep(20 * time.Millisecond)
		lookUp()
	case "channel":
		results := make(chan int)
		go produce(results)
		<-results
	case "timer":
		<-time.After(stall)
	}
}
