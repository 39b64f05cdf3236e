/* Looks at a running program, to tell whether a call that has not returned is still in progress. */
#pragma once

#include "spans/span_state.h"

/** True only on evidence. It reads four bytes of the thread's stack, and gives that up if the read blocks. */
bool reel_span_call_looks_gone(struct reel_timed_caller *caller, const struct reel_open_span *span);
