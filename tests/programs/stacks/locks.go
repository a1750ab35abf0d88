// Sleeps, so that the runtime's first thread waits on a futex in its variable runtime.m0.
package main

import "time"

func main() {
	for i := 0; i < 20; i++ {
		time.Sleep(5 * time.Millisecond)
	}
}
