/* Compresses a window's chunks, moves them to its spool, or both. A thread does the work; the recorder's calls this. */
#pragma once

#include "recorder/shared/depot.h"
#include "recorder/window/window.h"

struct reel_stow;

/** Borrows both. A window that an earlier run left in the spool is saved first. *out is set on failure too. */
struct reel_error *reel_stow_new(const struct reel_depot *depot, struct reel_window *window, struct reel_stow **out);
/** Puts finished work into the window and starts on its new chunks, unless the thread is busy. Never waits. */
struct reel_error *reel_stow_advance(struct reel_stow *stow, struct reel_range coverage, bool is_shortened);
void reel_stow_free(struct reel_stow *stow, bool keep_spool);
