/* What an address resolves to, and the options that say how much of it is wanted. */
#pragma once

#include "tasks/maps.h"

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
	bool is_scripted; // An interpreter ran it, and its dso is its source file.
	const char *name; // Demangled. May hold untrusted bytes.
	const struct reel_dso *dso;
};

struct reel_frame {
	uint64_t ip;
	uint64_t address;		      // Relative to its file, as perf script prints call chains.
	uint64_t offset;		      // From the function's start, if that is known.
	const struct reel_function *function; // Never NULL.
	const struct reel_mapping *mapping;   // NULL outside any map.
	const char *file;		      // Of the source, when asked for and known; else NULL.
	uint32_t line;
	bool is_inlined; // Into the next frame.
};
