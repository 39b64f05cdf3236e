/* The places in a program or library at which a probe is planted: entries, returns, USDT markers, and unwinding. */
#pragma once

#include "elf/probe_places.h"

/** Every function of that name, which may be mangled, demangled without arguments, or an address after 0x. */
struct reel_error *reel_probe_find_entries(const struct reel_code *code, const char *name, uint64_t offset,
					   struct reel_probe_places *places);
struct reel_error *reel_probe_find_returns(const struct reel_code *code, const char *name,
					   struct reel_probe_places *places);
/** Every copy of the marker "PROVIDER:NAME". */
struct reel_error *reel_probe_find_marker(const struct reel_code *code, const char *name,
					  struct reel_probe_places *places);
/** Where the file throws, catches, panics or calls longjmp. There may be no such place. */
struct reel_error *reel_probe_find_unwinding(const struct reel_code *code, struct reel_probe_places *places);

/** Replaces `name` by what a probe calls the symbol. False for a part of a function, which no call enters. */
bool reel_probe_function_name(const struct reel_code_symbol *symbol, struct reel_buffer *name);
/** Fills an empty list with each "PROVIDER:NAME". */
struct reel_error *reel_probe_list_markers(const struct reel_code *code, struct reel_names *names);
