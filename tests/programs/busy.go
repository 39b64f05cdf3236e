// Computes in goroutines, with naps between, for a line of input; then waits for the next.
package main

import (
	"bufio"
	"fmt"
	"os"
	"sort"
	"time"
)

//go:noinline
func leaf(sum int) int {
	for i := 0; i < 1000; i++ {
		sum = sum*31 + i
	}
	return sum
}

//go:noinline
func middle(depth int) int {
	if depth > 1 {
		return middle(depth-1) + 1
	}
	return leaf(depth)
}

func work(done chan int) {
	sum := 0
	for end := time.Now().Add(1500 * time.Millisecond); time.Now().Before(end); time.Sleep(time.Millisecond) {
		numbers := make([]int, 3000)
		for i := range numbers {
			numbers[i] = middle(3) ^ i*7919%1000
		}
		sort.Ints(numbers)
		sum += numbers[0]
	}
	done <- sum
}

func main() {
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		done := make(chan int)
		go work(done)
		fmt.Println(<-done)
	}
}
