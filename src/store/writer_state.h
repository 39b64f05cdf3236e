/* Shared by the two halves of the writer: writer.c takes the records, and writer_form.c starts and ends the files. */
#pragma once

#include "store/blocks.h"
#include "store/description.h"
#include "store/writer.h"

struct reel_writer {
	int fd;	    // Borrowed.
	char *name; // Owned.
	struct reel_writer_options options;
	struct reel_description description;
	struct reel_blocks blocks;
	REEL_VEC(struct reel_block_file) files; // One, unless this is a directory. They never move.
	struct reel_block_file *last_file;	// Borrowed; where the last record went,
	uint64_t last_time;			// and its time.
	uint64_t buffered;			// In all files.
	size_t filling_files;			// That have something buffered.
	bool has_open_round;			// Records came after the last flush.
	bool is_finished;
	REEL_VEC(bool) has_samples; // By event.
	bool has_switches[2];	    // Of a task, and of a CPU.

	struct reel_extent attrs; // For as long as the table's place is not known, its size with the ids.
	uint64_t data_offset;
	uint64_t index_entry_size;
	REEL_VEC(struct reel_extent) aux_records;
	struct reel_writer_totals totals;
	uint32_t dropped_type; // The first.
};

/** Writes what comes before the records. */
struct reel_error *reel_writer_start_form(struct reel_writer *writer);
/** Creates a file of a directory. */
struct reel_error *reel_writer_open_file(struct reel_writer *writer, struct reel_block_file *file);
/** Gives a directory that is always readable its files again, if they were removed. */
struct reel_error *reel_writer_put_back(struct reel_writer *writer);
/** The most that reel_writer_end_form writes, if up to `blocks` further blocks come first. */
uint64_t reel_writer_end_bound(const struct reel_writer *writer, uint64_t blocks);
/** Writes what comes after the records, and the header. */
struct reel_error *reel_writer_end_form(struct reel_writer *writer);
