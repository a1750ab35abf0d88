// Sleeps, so that the runtime's first thread waits on a futex in its variable runtime.m0.
package main

import (
	"runtime"
	"time"
)

// Otherwise that thread may be the one that waits for the timer, in epoll.
func init() { runtime.LockOSThread() }

func main() {
	for i := 0; i < 20; i++ {
		time.Sleep(5 * time.Millisecond)
	}
}
