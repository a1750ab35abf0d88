// Recurses until its stack has had to grow several times.
package main

//go:noinline
func descend(depth int) int {
	var room [200]int
	room[depth%200] = depth
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + room[depth%200]
}

//go:noinline
func twice(number int) int {
	first := descend(number)
	second := descend(0)
	return first + second // both are known
}

func main() {
	println(twice(300))
}
