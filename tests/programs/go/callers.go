// Prints its own stack, a line for each frame, before each of several calls of getpriority.
package main

import (
	"fmt"
	"runtime"
	"sort"
	"syscall"
)

//go:noinline
func report(number int) {
	var counters [64]uintptr
	frames := runtime.CallersFrames(counters[:runtime.Callers(2, counters[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		fmt.Println(number, frame.Function, frame.File, frame.Line)
	}
	syscall.Getpriority(syscall.PRIO_PROCESS, number)
}

func inner(number int)  { report(number) }
func middle(number int) { inner(number) }

type reporter interface{ send() }
type parcel struct{ number, weight int }

func (p parcel) send() { middle(p.number) }

//go:noinline
func dispatch(r reporter) { r.send() }

//go:noinline
func generic[T any](value T, number int) T { middle(number); return value }

//go:noinline
func descend(depth, number int) int {
	var room [4096]byte
	if depth == 0 {
		report(number)
		return 0
	}
	room[depth] = byte(descend(depth-1, number))
	return int(room[number%len(room)])
}

//go:noinline
func fault(pointer *int) int {
	defer func() { recover(); report(7) }()
	return *pointer
}

func elsewhere(number int, done chan bool) {
	report(number)
	done <- true
}

func main() {
	middle(1)
	dispatch(&parcel{2, 0})
	generic("text", 3)
	descend(40, 4)
	done := make(chan bool)
	go elsewhere(5, done)
	<-done
	sort.Slice([]int{1, 2}, func(i, j int) bool { report(6); return false })
	fault(nil)
	method := parcel{8, 0}.send
	for _, call := range []func(){method} {
		call()
	}
}
