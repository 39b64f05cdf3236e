/*
 * The thread `reel-python`, which reads a running thread's Python frames right after each of its samples, as they are
 * on the heap and not in the sample's copy of the stack. It sleeps while no Python is being recorded. Otherwise the
 * kernel signals each sample to it, and it looks into the rings without draining them. It is no draining thread, since
 * reading a process's memory can wait for a lock of that process.
 */
#pragma once

#include "capture/session.h"
#include "recorder/stacks/python_stacks.h"

struct reel_python_reader;

/** Borrows both. A priority of 0 asks for none. */
struct reel_error *reel_python_reader_start(struct reel_capture *capture, struct reel_python_stacks *stacks,
					    unsigned realtime_priority, struct reel_python_reader **reader);
/** No other thread may be using the stacks. */
void reel_python_reader_free(struct reel_python_reader *reader);
