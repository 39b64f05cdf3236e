// Leaves work() by returns and by panics. It writes the file "times" as timed_calls.h does.
use std::sync::Mutex;
use std::{fs, panic, process, thread, time::Duration};

extern "C" {
    fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32;
}

// For each call: whether it was unwound, and the clock before it, at its start, at its end and after it.
static TIMINGS: Mutex<Vec<[i64; 5]>> = Mutex::new(Vec::new());

fn now() -> i64 {
    let mut time = [0; 2];
    unsafe { clock_gettime(1, &mut time) };
    time[0] * 1_000_000_000 + time[1]
}

fn note(id: usize, column: usize) {
    TIMINGS.lock().unwrap()[id][column] = now();
}

fn call(panics: bool, depth: u32) -> usize {
    let id = TIMINGS.lock().unwrap().len();
    TIMINGS.lock().unwrap().push([0, now(), 0, 0, 0]);
    let result = work(unsafe { std::ptr::read_volatile(&id) }, panics, depth);
    note(id, 4);
    result
}

#[inline(never)]
#[no_mangle]
pub fn work(id: usize, panics: bool, depth: u32) -> usize {
    note(id, 2);
    if depth > 0 {
        call(panics, depth - 1);
    }
    note(id, 3);
    if panics {
        panic!("on purpose");
    }
    id * 3
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    let mut total = 0;
    for depth in [0, 3, 100] {
        if panic::catch_unwind(|| call(true, depth)).is_err() {
            let mut timings = TIMINGS.lock().unwrap();
            let left = timings.last().unwrap()[3];
            for timing in timings.iter_mut().filter(|timing| timing[4] == 0) {
                *timing = [1, timing[1], timing[2], left, now()];
            }
        }
        thread::sleep(Duration::from_millis(2));
        total += call(false, depth);
    }
    println!("total {total}");
    let lines: String = (TIMINGS.lock().unwrap().iter().enumerate())
        .map(|(id, t)| format!("{id} {} {} {} {} {}\n", t[0], t[1], t[2], t[3], t[4]))
        .collect();
    fs::write("times", lines).unwrap();
    process::exit(7);
}
