/* The stack namer that `@stack` in expressions uses. It reads no symbols until it is first asked. */
#pragma once

#include "format/stack_namer.h"
#include "symbols/symbols.h"

/**
 * Borrows the options' strings. Inlined functions count, whatever the options say. With a `lifetime` in nanoseconds,
 * the symbols are read anew once they are that old, so that a long recording does not gather them without end.
 * NULL when memory runs out.
 */
struct reel_stack_namer *reel_stack_namer_new(const struct reel_symbol_options *options, uint64_t lifetime);
void reel_stack_namer_free(struct reel_stack_namer *namer);
