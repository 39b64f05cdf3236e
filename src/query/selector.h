/* The selectors of the reading commands. */
#pragma once

#include "order/recording.h"

/** As typed; NULL selects everything. All but `time` and `where` are lists with commas. */
struct reel_selection {
	const char *time, *pid, *tid, *comm, *cpu, *event, *where;
};

struct reel_selector;

/** What --time means in this recording. Without it, all time. */
struct reel_error *reel_selection_range(const struct reel_selection *selection, struct reel_recording *recording,
					struct reel_range *range);
/** What to add to a key time of this input to get nanoseconds since 1970. False if the input does not say. */
bool reel_part_wall_offset(const struct reel_part *part, int64_t *offset);
/** Compiles all but the time. The recording's events must be complete; it need not be scanned. */
struct reel_error *reel_selector_new(const struct reel_selection *selection, const struct reel_recording *recording,
				     struct reel_selector **selector);
void reel_selector_free(struct reel_selector *selector);
REEL_DEFINE_AUTO(reel_selector)

/** Whether it keeps everything, so that no stage is needed. */
bool reel_selector_is_empty(const struct reel_selector *selector);
/** Whether it judges at most by task, so that a thread that it keeps has all its own records. */
bool reel_selector_keeps_whole_threads(const struct reel_selector *selector);
/** False if --pid or --tid leaves the thread out. */
bool reel_selector_may_keep(const struct reel_selector *selector, uint32_t pid, uint32_t tid);
/** By event kind, whose samples can be kept at all; NULL for every kind. */
const bool *reel_selector_kinds(const struct reel_selector *selector);
/** A sample with counter values is kept if --event wants any of them: ask this about each value's event. */
bool reel_selector_wants(const struct reel_selector *selector, const struct reel_event *event);
/**
 * For any number of threads at once. --event and --where judge samples alone. The others also judge each record that
 * is about a task or a CPU.
 */
bool reel_selector_keeps(const struct reel_selector *selector, const struct reel_record *record);
