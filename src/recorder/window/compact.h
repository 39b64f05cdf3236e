/* Compresses a window's chunks, moves them to its spool, or both. The thread reel-compact does the work. */
#pragma once

#include "recorder/files/after_save.h"
#include "recorder/shared/sink_context.h"
#include "recorder/window/window.h"

struct reel_compactor;

/** Borrows both. A window that an earlier run left in the spool is saved first. *out is set on failure too. */
struct reel_error *reel_compactor_new(const struct reel_sink_context *sink_context, struct reel_window *window,
				      struct reel_compactor **out);
/** Puts finished work into the window and starts on its new chunks, unless the thread is busy. Never waits. */
struct reel_error *reel_compactor_advance(struct reel_compactor *compactor, struct reel_range coverage,
					  bool is_shortened);
/**
 * If the window is over `budget` because the thread has fallen behind, compresses chunks on the caller's thread until
 * it fits. Dropping the oldest instead would cost all the compressed history, and free almost nothing.
 */
struct reel_error *reel_compactor_catch_up(struct reel_compactor *compactor, uint64_t budget);
void reel_compactor_free(struct reel_compactor *compactor, bool keep_spool);
