/*
 * One opened recording: a file, a directory or a pipe. Opening reads its description (the meta), and presents its
 * records as one run of plain bytes that can be read at any position (store/source.h), whether they lie in place, in
 * compressed blocks or in a spill. Damage is no error: it is listed, and the rest is read. One thread opens and feeds
 * an input; between those steps any number may read it.
 */
#pragma once

#include "base/arena.h"
#include "base/observer.h"
#include "format/coverage.h"
#include "format/time_index.h"

enum reel_form { REEL_FORM_FILE, REEL_FORM_PIPE, REEL_FORM_DIRECTORY };

/** A stretch of the input that could not be read. */
struct reel_damage {
	const char *file;   // Owned by the input.
	uint64_t offset;    // In that file. Inside compressed data, of the compressed record.
	uint64_t size;	    // Bytes passed over; 0 for a flaw that cost no record.
	const char *reason; // Static, or owned by the input.
};

#define REEL_DAMAGE_CUT_SHORT "a record is cut short"
#define REEL_DAMAGE_NO_RECORD "bytes that are no record"
#define REEL_MAX_DAMAGE_LISTED 1000

struct reel_input {
	char *path;		// Owned; "-" for standard input.
	struct reel_meta *meta; // Owned; it has at least one event.
	enum reel_form form;
	bool is_compressed;
	bool is_unfinished;   // Its writer did not get to the end. For a pipe, the scan finds this out.
	bool lacks_attrs;     // Its attr table is gone, so its events come from elsewhere.
	bool is_stream;	      // It can be read only once.
	uint64_t stored_size; // Of all its files; for a stream, so far.
	size_t file_count;
	bool has_index, has_derived_id;
	struct reel_recorder_id derived_id; // See store/input_coverage.h.
	struct reel_time_index index;
	REEL_VEC(struct reel_damage) damage; // The first REEL_MAX_DAMAGE_LISTED stretches.
	uint64_t damage_count, damaged_bytes;
	struct reel_arena texts;    // For the reasons of damage.
	uint32_t ring_count;	    // As its ID_INDEX tells; or 0.
	uint64_t completion_offset; // In a pipe, of the first record that carries that feature; or 0.
	uint64_t described_until;   // The position up to which its description records have been applied.
	struct reel_source *source; // Owned; see store/source.h.
};

struct reel_input_options {
	const struct reel_observer *observer;
	const struct reel_meta *stand_in; // Describes the records if the input's own header is destroyed; or NULL.
};

/** Reads the description, and decompresses perf's zstd stream. A pipe's records are left to store/feed.h.
 * For what is no recording, the error says what it seems to be. */
struct reel_error *reel_input_open(const char *path, const struct reel_input_options *options, struct reel_input **out);
void reel_input_free(struct reel_input *input);
REEL_DEFINE_AUTO(reel_input)

void reel_input_add_damage(struct reel_input *input, struct reel_damage damage);
/** Whether writing to `path` would replace the input or a part of it, under any name. */
bool reel_input_includes(const struct reel_input *input, const char *path);
