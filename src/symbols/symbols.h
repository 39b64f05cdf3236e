/* The names behind addresses, for one recording. Threads share it, each through a resolver (symbols/resolver.h). */
#pragma once

#include "base/observer.h"
#include "format/meta.h"
#include "symbols/frame.h"

struct reel_symbols;

struct reel_error *reel_symbols_new(const struct reel_symbol_options *options, const struct reel_observer *observer,
				    struct reel_symbols **symbols);
void reel_symbols_free(struct reel_symbols *symbols);
REEL_DEFINE_AUTO(reel_symbols)

/** Notes which files had addresses in them but gave no names, why, and how to supply them. */
void reel_symbols_tell_missing_names(const struct reel_symbols *symbols);
