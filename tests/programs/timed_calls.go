// Leaves work() by returns and panics, in goroutines whose stacks grow and that change threads.
// It writes the file "times" as timed_calls.h does.
package main

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

type timing struct{ unwound, before, entered, leaving, after int64 }

const (
	plain = iota
	panics
	recovers
)

var timings [4096]timing
var count, total int64

func now() int64 {
	var clock syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, 1, uintptr(unsafe.Pointer(&clock)), 0)
	return clock.Nano()
}

func call(mode int, depth int) (id int64) {
	id = atomic.AddInt64(&count, 1) - 1
	timings[id].unwound, timings[id].before = 1, now()
	defer func() { timings[id].after = now(); recover() }()
	atomic.AddInt64(&total, work(id, mode, depth, "a label, cut short"[:7])-id*3)
	timings[id].unwound = 0
	return
}

//go:noinline
func work(id int64, mode int, depth int, label string) (result int64) {
	timings[id].entered = now()
	var frame [200]int64
	frame[depth] = id
	if mode == recovers {
		defer func() { recover(); result = id * 3; timings[id].leaving = now() }()
	}
	if depth > 0 {
		call(plain, depth-1)
	} else {
		time.Sleep(time.Millisecond)
		runtime.GC()
	}
	timings[id].leaving = now()
	if mode != plain {
		panic(label)
	}
	return frame[depth] * 3
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 6; i++ {
		group.Add(1)
		go func(mode int) {
			defer group.Done()
			call(mode, 80)
			time.Sleep(2 * time.Millisecond)
			call(plain, 1)
		}(i % 3)
	}
	group.Wait()
	fmt.Println("calls", count, "off by", total)
	file, _ := os.Create("times")
	for id, t := range timings[:count] {
		fmt.Fprintln(file, id, t.unwound, t.before, t.entered, t.leaving, t.after)
	}
	os.Exit(7)
}
