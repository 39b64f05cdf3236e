/* The names behind addresses, for one recording. Threads share it, each through a resolver (symbols/resolver.h). */
#pragma once

#include "base/observer.h"
#include "format/meta.h"

/** Zeroed options are the defaults. Strings are borrowed. */
struct reel_symbol_options {
	const char *symfs, *kallsyms, *buildid_dir;
	bool no_demangle;
	bool debuginfod;
	bool inlines;	   // Stacks include inlined frames.
	bool source_lines; // Frames have a file and a line.
};

/** A mapped file as reports name it. Equal paths are one object. */
struct reel_dso {
	uint32_t number;  // Dense, from 0. It depends on thread timing: never print it or sort by it.
	const char *name; // The base name, "[kernel.kallsyms]", "[module]" and so on; "[unknown]" outside any map.
	const char *path; // As perf script prints it.
};

/** All functions of one name in a dso, or with the name "[unknown]" all that cannot be named in one dso. Lasts as long
 * as the symbols. */
struct reel_function {
	uint32_t number; // Dense, from 0. It depends on thread timing: never print it or sort by it.
	bool is_known, is_kernel;
	const char *name; // Demangled. May hold untrusted bytes.
	const struct reel_dso *dso;
};

struct reel_symbols;

struct reel_error *reel_symbols_new(const struct reel_symbol_options *options, const struct reel_observer *observer,
				    struct reel_symbols **symbols);
void reel_symbols_free(struct reel_symbols *symbols);
REEL_DEFINE_AUTO(reel_symbols)

/** Notes which files had addresses in them but gave no names, why, and how to supply them. */
void reel_symbols_tell_missing_names(const struct reel_symbols *symbols);
