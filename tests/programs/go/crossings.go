// Makes a call of getpriority, with its own number, on each kind of stack that a Go thread has.
package main

/*
void call_c(int number, int depth);
void from_own_thread(int number);
void handle_signal(void);
*/
import "C"

import "syscall"

//export callBack
func callBack(number, depth C.int) {
	if depth > 0 {
		C.call_c(number, depth-1)
	} else {
		syscall.Getpriority(syscall.PRIO_PROCESS, int(number))
	}
}

//go:noinline
func enter(number, depth int) { C.call_c(C.int(number), C.int(depth)) }

func main() {
	enter(1, 0)
	enter(2, 1)
	enter(3, 4)
	C.from_own_thread(4)
	C.handle_signal()
}
