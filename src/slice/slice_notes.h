/*
 * For the slicer: the records besides task state that later ones depend on. Cgroup names and namespaces are restated
 * when a sample needs them; clock conversions, CPU and thread maps and event units start every file.
 */
#pragma once

#include "format/sample.h"
#include "tasks/restate.h"

struct reel_notes {
	REEL_VEC(struct reel_saved_record) openers;
	struct reel_table cgroups, namespaces; // To an owned struct reel_saved_record; by cgroup id and by tid.
	uint64_t file;			       // Counts the files.
};

/** Whether records of this type belong at the start of every file. */
bool reel_notes_opens_files(uint32_t type);
/** Remembers a record if it is of these kinds. */
struct reel_error *reel_notes_learn(struct reel_notes *notes, const struct reel_record *record, bool is_written);
/** Appends the records that start a file. */
void reel_notes_start_file(struct reel_notes *notes, struct reel_buffer *out);
/** Restates what the sample needs and the current file lacks. */
void reel_notes_restate(struct reel_notes *notes, const struct reel_record *sample, const struct reel_restatement *to);
void reel_notes_release(struct reel_notes *notes);
