/* What the commands that write perf.data share: the output's name, form and compression, and the closing message. */
#pragma once

#include "cli/reading.h"
#include "rewrite/rewrite.h"

struct reel_writing {
	struct reel_reading reading;
	struct reel_rewrite_options rewrite;
	bool as_pipe, as_directory;
};

reel_option_fn reel_option_zstd_level; // unsigned; the default level if there is no value.

/** Entries for a command's option table, whose target is a `type` with a struct reel_writing named `writing`. */
// clang-format off
#define REEL_WRITING_OPTIONS(type)                                                                                     \
	{ 'o', "output", "FILE", reel_option_string, offsetof(type, writing.rewrite.output),                           \
	  "where to write; - is standard output, in pipe form" },                                                      \
	{ 'z', "compression-level", "[=LEVEL]", reel_option_zstd_level, offsetof(type, writing.rewrite.zstd_level),    \
	  "compress with zstd, at level 1 (the default) to 22" },                                                      \
	{ 0, "pipe", NULL, reel_option_flag, offsetof(type, writing.as_pipe), "write pipe form, even to a file" },     \
	{ 0, "directory", NULL, reel_option_flag, offsetof(type, writing.as_directory),                                \
	  "write perf's directory form, with a file for each CPU" }
// clang-format on

/** After parsing: checks those options, and settles the form. */
struct reel_error *reel_writing_check(struct reel_writing *writing);
/** For reading.prepare: aligns the inputs' clocks, or refuses them. */
struct reel_error *reel_writing_align(struct reel_reading *reading);
/** After reel_reading_open: rewrites the query and says what was written. Without an `approve`, finishes the reading.
 */
struct reel_error *reel_writing_run(struct reel_writing *writing);
void reel_writing_announce(const char *name, uint64_t samples, uint64_t size);
void reel_writing_release(struct reel_writing *writing);
