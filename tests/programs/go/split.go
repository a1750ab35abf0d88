// Spends 60%, 30% and 10% of its CPU time in three functions, which keep leaving their goroutine's
// stack: for the vDSO, for the allocator's system stack, and to grow it. Usage: split ROUNDS
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

const threadClock = 3

var kept []byte

func used() time.Duration {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, threadClock, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + 1
}

func work(length time.Duration) {
	for end := used() + length; used() < end; {
		for i := 0; i < 500; i++ {
			time.Now()
		}
		kept = make([]byte, 40000)
		descend(500)
	}
}

//go:noinline
func sixty() { work(60 * time.Millisecond) }

//go:noinline
func thirty() { work(30 * time.Millisecond) }

//go:noinline
func ten() { work(10 * time.Millisecond) }

func main() {
	runtime.LockOSThread()
	rounds, _ := strconv.Atoi(os.Args[1])
	for i := 0; i < rounds; i++ {
		sixty()
		thirty()
		ten()
	}
	fmt.Println("done")
}
