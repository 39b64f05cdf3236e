/*
 * Python frames for the stacks of a recording. Task records tell which processes have mapped a CPython. The frames of a
 * blocked thread are read along with its native stack. Those of a running thread are read right after its sample, and
 * kept until that sample is unwound. Any thread may make any call, but those that read wait for the target's memory and
 * for files, so the recorder's thread calls only reel_python_stacks_see.
 */
#pragma once

#include "base/observer.h"
#include "recorder/binaries/keeper_open.h"
#include "recorder/stacks/script_frames.h"

struct reel_python_stacks;

/** Borrows both, which may be NULL. NULL without memory. */
struct reel_python_stacks *reel_python_stacks_new(struct reel_keeper *keeper, const struct reel_observer *observer);
/** Tells the observer if many samples went without their Python frames. */
void reel_python_stacks_free(struct reel_python_stacks *stacks);

/** Takes task records in any order, as soon as they arrive. */
void reel_python_stacks_see(struct reel_python_stacks *stacks, const struct reel_meta *meta, struct reel_bytes records);
/** Has `call` made whenever samples will need reel_python_stacks_read_ahead. Set it while no other call is made. */
void reel_python_stacks_on_need(struct reel_python_stacks *stacks, void (*call)(void *context), void *context);
/** Whether the process has a CPython, as far as is known. It never waits. */
bool reel_python_stacks_has(struct reel_python_stacks *stacks, uint32_t pid);

/** Reads the thread's frames for its sample at `time`. They are kept only if that ends by `deadline` on
 * CLOCK_MONOTONIC. */
void reel_python_stacks_read_ahead(struct reel_python_stacks *stacks, uint32_t pid, uint32_t tid, uint64_t time,
				   uint64_t deadline);
/** Adds to the walk of a sample what was read ahead for it. */
void reel_python_stacks_add_read(struct reel_python_stacks *stacks, const struct reel_script_target *target,
				 struct reel_walk *walk);
/** Adds to the walk of a thread that is still blocked its present frames. */
void reel_python_stacks_add_present(struct reel_python_stacks *stacks, const struct reel_script_target *target,
				    struct reel_walk *walk);
