/* Task state as ordinary records, marked REEL_MISC_RESTATED, from which any reader builds that state again. */
#pragma once

#include "tasks/tasks.h"

#define REEL_EACH_MAPPING(mapping, maps)                                                                               \
	for (const struct reel_mapping *(mapping) = reel_maps_next(maps, 0); (mapping);                                \
	     (mapping) = reel_maps_next(maps, (mapping)->end))

/** Whether it is the kernel's own image, and no module. */
bool reel_image_is_kernel_text(const struct reel_image *image);
/** That image's mapping, whole although modules may lie within it: perf takes only one. False if there is none. */
bool reel_kernel_text(const struct reel_maps *kernel, struct reel_mapping *text);

/** Where the records go. A failed allocation shows in `out`. */
struct reel_restatement {
	struct reel_buffer *out;	// Borrowed; in the event's byte order.
	const struct reel_event *event; // Borrowed; gives the trailer. Event 0 suits every reader.
	uint64_t time;
	uint32_t cpu;
};

/** A FORK that copies no maps. It replaces any thread of that tid, and for a leader the whole process. */
void reel_restate_fork(const struct reel_restatement *to, const struct reel_task *task);
/** Nothing if the name is not known. */
void reel_restate_comm(const struct reel_restatement *to, const struct reel_task *task);
/** An MMAP, an MMAP2 or a KSYMBOL. For the kernel's mappings, `pid` is REEL_NO_ID. */
void reel_restate_mapping(const struct reel_restatement *to, uint32_t pid, uint32_t tid,
			  const struct reel_mapping *mapping);
void reel_restate_ksymbol(const struct reel_restatement *to, const struct reel_mapping *mapping, bool removed);
/** The kernel's image, modules and generated functions. */
void reel_restate_kernel(const struct reel_restatement *to, const struct reel_maps *kernel);
/** FORK and COMM, and for a leader its maps. Restate a leader before its other threads. */
void reel_restate_task(const struct reel_restatement *to, const struct reel_task *task);

/** The record that was appended at `offset`. */
struct reel_record reel_restated_record(const struct reel_restatement *to, size_t offset);

/** The kernel and every thread in its latest state, in a fixed order. Those that have exited get an EXIT too. */
struct reel_error *reel_restate_all(const struct reel_restatement *to, const struct reel_tasks *tasks);
/** Applies a run of whole records, such as the above. With reel_restate_all, this copies state between threads. */
struct reel_error *reel_restate_apply(struct reel_tasks *tasks, const struct reel_meta *meta,
				      struct reel_bytes records);
