/* Shared by the parts of slice/slice_shown.h. */
#pragma once

#include "format/sample.h"
#include "slice/slice_builds.h"
#include "tasks/restate.h"

#define REEL_SHOWN_CACHE 8192

/** A thread for which the mirror was found right. */
struct reel_checked_thread {
	uint32_t pid, tid, input;
	bool with_maps;
	uint64_t epoch, until;
};

struct reel_shown {
	const struct reel_slicer_options *options; // Borrowed. It has a source even for the present state.
	struct reel_builds *builds;		   // Borrowed; hears of each image that the file maps.
	struct reel_buffer restated;		   // To be written before the record at hand.

	struct reel_tasks *mirror; // Owned.
	size_t mirrored;	   // Bytes of `restated` that it has seen.
	struct reel_key clock;	   // Of the last record that it saw.
	struct reel_table by_tid;  // To an index into `threads`.
	REEL_VEC(struct reel_shown_thread) threads;
	struct reel_table agreed;  // By input and pid, to an owned struct reel_agreement.
	struct reel_table layouts; // From a hash of its lowest mapping to the first process that was restated with it.
	REEL_VEC(struct reel_maps *) kernels; // By input: the version that the file has.
	uint64_t kernel_since;
	uint32_t generations;
	bool has_forgotten;	  // The file may know of tasks that the mirror does not.
	bool was_agreed;	  // On the maps of its process, just before the MMAP or FORK at hand.
	uint64_t next_forgetting; // A time.

	uint64_t epoch; // Changes whenever the entries of `cache` may have become untrue.
	struct reel_checked_thread cache[REEL_SHOWN_CACHE];
};

/** What perf has for a tid, and the mirror does not tell. */
struct reel_shown_thread {
	uint32_t pid;
	/* A FORK of the leader gives perf a new address space, and leaves the other threads with the old one. */
	uint32_t generation;
	uint64_t since;	 // When something was last restated about it.
	uint32_t input;	 // Whose truth it was last compared with.
	bool is_shared;	 // Inputs take turns in describing it, so that what one lacks is not therefore stale.
	bool has_exited; // In this file.
	bool was_renamed, was_remapped; // Since then.
};

/** Two versions of a process's maps that were found to agree. Both are held, so their addresses stay theirs. */
struct reel_agreement {
	struct reel_maps *truth, *mirror;
	bool was_compared; // All its maps have been, at some time.
	uint32_t samples;  // That got only the maps that they touch, since then.
};

/** The comparison of the mirror with the true task state, for one record. */
struct reel_visit {
	struct reel_shown *shown;
	const struct reel_slice_source *source;
	uint32_t input;
	struct reel_key key; // The moment whose truth counts.
	uint64_t until;	     // What was compared holds before this time.
	struct reel_restatement to;
	const struct reel_record *record;
};

/* slice_model.c: the truth, and what the file has said. What is not found is NULL. */

uint32_t reel_shown_input(const struct reel_shown *shown, const struct reel_record *record);
struct reel_visit reel_visit_begin(struct reel_shown *shown, const struct reel_record *record);
void reel_shown_hold(const struct reel_shown *shown, struct reel_maps **held, const struct reel_maps *maps);
void reel_shown_agree(const struct reel_shown *shown, struct reel_agreement *agreement, const struct reel_maps *truth,
		      const struct reel_maps *mirror);
struct reel_agreement *reel_visit_agreement(const struct reel_visit *visit, uint32_t pid);
struct reel_agreement *reel_visit_add_agreement(const struct reel_visit *visit, uint32_t pid);
void reel_shown_forget_threads(struct reel_shown *shown);
struct reel_shown_thread *reel_shown_thread(const struct reel_shown *shown, uint32_t tid);
/** Notes that perf has made a thread anew. A leader starts a generation, and any other joins its leader's. */
struct reel_error *reel_visit_introduce(const struct reel_visit *visit, uint32_t pid, uint32_t tid);
struct reel_task reel_visit_truth(struct reel_visit *visit, uint32_t pid, uint32_t tid);
struct reel_task reel_shown_task(const struct reel_shown *shown, uint32_t pid, uint32_t tid);
const struct reel_maps *reel_shown_kernel(const struct reel_shown *shown);
struct reel_error *reel_shown_apply(struct reel_shown *shown, struct reel_record record);
/** Brings the mirror up to the end of what was restated. */
struct reel_error *reel_visit_apply(const struct reel_visit *visit);

/* slice_sync.c: the records that close the gap between them. */

struct reel_error *reel_visit_sync_task(struct reel_visit *visit, uint32_t pid, uint32_t tid, bool with_maps);
struct reel_error *reel_visit_sync_kernel(struct reel_visit *visit);
/**
 * Readers sort a late sample ahead of the state that was restated for its successors. So it gets a copy of its own,
 * which those records then overrule, and which changes nothing for a reader that has already passed them.
 */
struct reel_error *reel_visit_repeat_for_late(struct reel_visit *visit, uint32_t pid, uint32_t tid);
/**
 * New versions of perf script forget a thread at its EXIT, and with a leader the process's maps, although samples
 * follow. For any other reader these records change nothing.
 */
struct reel_error *reel_visit_repeat_after_exit(struct reel_visit *visit, const struct reel_record *sample);
