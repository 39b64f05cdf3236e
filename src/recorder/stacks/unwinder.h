/*
 * Walks the stacks of this machine's processes. It reads the unwind tables of each file when a stack first passes
 * through it, and keeps them by the file's identity: all processes share them, and a change of maps costs nothing.
 * Beyond a limit on memory, the files that were used least lately go.
 *
 * Any thread may make any call, and the calls take turns. They wait for files, so the recorder's thread makes none.
 */
#pragma once

#include "recorder/binaries/keeper_open.h"
#include "symbols/stack_walk.h"

struct reel_unwinder;

/** Borrows the keeper, which may be NULL. It supplies the files that are gone from the disk. NULL without memory. */
struct reel_unwinder *reel_unwinder_new(const struct reel_meta *meta, struct reel_keeper *keeper);
void reel_unwinder_free(struct reel_unwinder *unwinder);
REEL_DEFINE_AUTO(reel_unwinder)

/** `maps` are those of process `pid` when the state was taken, and are held by the caller. */
void reel_unwinder_walk(struct reel_unwinder *unwinder, uint32_t pid, const struct reel_maps *maps,
			const struct reel_user_state *thread, struct reel_walk *walk);
/**
 * Gives the address at which the function around `address` starts, or 0 if that is not known. Replaces `name`, unless
 * it is NULL, by the function's name in the mapped file's own symbols, or by nothing.
 */
uint64_t reel_unwinder_function(struct reel_unwinder *unwinder, uint32_t pid, const struct reel_maps *maps,
				uint64_t address, struct reel_buffer *name);
/** Closes the files that have not been used for a minute, as they may have been deleted. Call it now and then. */
void reel_unwinder_tidy(struct reel_unwinder *unwinder);
