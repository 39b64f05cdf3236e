/*
 * Writes records as perf.data that old and new perf both read. The output has the byte order of its meta.
 * One thread at a time may use a writer. After an error, it can only be freed.
 */
#pragma once

#include "format/features.h"
#include "format/record.h"
#include "store/input.h"

#define REEL_DEFAULT_ZSTD_LEVEL 1
#define REEL_MAX_ZSTD_LEVEL 22

/** Zeroed options give a plain file. */
struct reel_writer_options {
	enum reel_form form;
	unsigned zstd_level; // 0: not compressed.
	unsigned threads;    // That share the compression; 0 or 1: only the caller's.
	unsigned files;	     // In a directory, CPU n goes to data.(n % files). 0: one for each CPU, up to 256.
	/**
	 * Stock perf can read all that was flushed, at any moment and after any crash. A file has pipe form until it
	 * is finished. A write that fails is taken back to the last whole record.
	 */
	bool always_readable;
	/**
	 * Every record gets the first id that its event has in the writer's meta, and the file lists no other, so the
	 * records may carry ids that this meta lacks. Has no effect if samples carry counter values.
	 */
	bool stable_ids;
	bool lists_build_ids;	    // Only those given to reel_writer_add_build_id are written, and not the meta's.
	struct reel_bytes coverage; // That feature's body, as far as it is known at the start; or empty. It is copied.
	const struct reel_observer *observer; // Hears what could not be carried.
};

struct reel_writer;

/**
 * `fd` is borrowed: an empty file for REEL_FORM_FILE, an empty directory for REEL_FORM_DIRECTORY, anything for
 * REEL_FORM_PIPE. `name` is copied, for messages. `meta` is borrowed until the writer is finished, and stays the same.
 */
struct reel_error *reel_writer_open(int fd, const char *name, const struct reel_meta *meta,
				    const struct reel_writer_options *options, struct reel_writer **writer);
/** Without reel_writer_finish, what is still buffered is dropped. */
void reel_writer_free(struct reel_writer *writer);
REEL_DEFINE_AUTO(reel_writer)

/**
 * Records come in time order, but for a few late ones, and each one's key time is the time in its bytes. Its event
 * may belong to another meta, where it has the same index and layout. Round markers and the records that describe a
 * pipe are passed over, as the writer makes its own. Types that stop perf 6.1 are dropped, aloud.
 */
struct reel_error *reel_writer_add(struct reel_writer *writer, const struct reel_record *record);
/** The same for many, and faster. */
struct reel_error *reel_writer_add_all(struct reel_writer *writer, const struct reel_record *records, size_t count);

/**
 * Replaces the meta's feature in this output; data NULL leaves it out. The body is copied. Pipe form can
 * change only the coverage.
 */
struct reel_error *reel_writer_set_feature(struct reel_writer *writer, unsigned feature, struct reel_bytes body);
/** Adds an entry to the BUILD_ID feature; in pipe form, writes it as a record. */
struct reel_error *reel_writer_add_build_id(struct reel_writer *writer, const struct reel_build_id_entry *entry);

/** Hands all that is buffered to the kernel. With compression this ends a frame, so call it a few times a second. */
struct reel_error *reel_writer_flush(struct reel_writer *writer);
/** Writes the rest and completes the header. It neither syncs nor closes the descriptor. */
struct reel_error *reel_writer_finish(struct reel_writer *writer);

/**
 * The finished output, with all its files, is no larger than this if `more` further bytes of aligned records, features
 * or build ids are added, in any pieces, with no flush between them. Once it is finished, this is its size.
 */
uint64_t reel_writer_size_bound(const struct reel_writer *writer, uint64_t more);
/** Whether that bound is within `limit`. Before it says no, it compresses what is waiting and looks again. */
struct reel_error *reel_writer_fits(struct reel_writer *writer, uint64_t more, uint64_t limit, bool *fits);

struct reel_writer_totals {
	uint64_t records, samples;
	uint64_t first_sample_time, last_sample_time; // Both 0 if no sample has a real time.
	uint64_t dropped_records;		      // Of types that stop perf 6.1.
};

const struct reel_writer_totals *reel_writer_totals(const struct reel_writer *writer);
