/* Looks at a running program, to tell whether a call that has not returned is still in progress. */
#pragma once

#include "spans/span_state.h"

/** True only on evidence. It reads four bytes of the thread's stack, and can wait for a lock that the target holds. */
bool reel_span_call_looks_gone(const struct reel_open_span *span);
