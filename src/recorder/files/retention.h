/*
 * The files named OUTPUT.YYYYMMDDhhmmssCC: their names, and which of them may be deleted. One rule serves a recorder's
 * limits and the daemon's disk budget: a file is deleted only if it is proven to be ours, and nothing holds it.
 *
 * A recording is proven by its header. A file beside it, whose name goes on from the recording's, is proven by a mark
 * that it got when a hook had written it: the nanoseconds of its modification time are a hash of its name. So a file
 * that somebody edits or renames is theirs from then on. A hold is a read lock on the recording, which every process
 * can see. Any thread may make any call.
 */
#pragma once

#include <stdbool.h>

#include "recorder/shared/settings.h"

/** The VERSION feature of every file that a recorder writes begins with this. */
#define REEL_RECORDER_MARK "perfreel "
/** Added to a recording's name, it gives the report that perfreel writes beside it. */
#define REEL_REPORT_SUFFIX ".txt"

struct reel_retention;

/** NULL when memory runs out. */
struct reel_retention *reel_retention_new(const char *output);
void reel_retention_free(struct reel_retention *retention);
REEL_DEFINE_AUTO(reel_retention)

/** Gives something the name `path`, and fails with errnum EEXIST if that is taken. */
typedef struct reel_error *reel_naming_fn(void *context, const char *path);

/** Names a file by the present time, or the next free hundredth. */
struct reel_error *reel_retention_put(struct reel_retention *retention, reel_naming_fn *name, void *context,
				      char **path);
/** The context is a path to rename. */
reel_naming_fn reel_retention_rename;
/** The context is a struct reel_output to commit. The file is held until that is freed. */
reel_naming_fn reel_retention_commit;
/** The length of `name` up to the end of its timestamp, if it begins BASE.YYYYMMDDhhmmssCC; else 0. NULL: any base. */
size_t reel_retention_stem(const char *name, const char *base);

/** Until the descriptor is closed, the recording and the files beside it are not deleted. -1 on failure. */
int reel_retention_hold(const char *path);
/** Whether a recorder of ours wrote it, under this user. `is_unfinished` may be NULL. */
bool reel_retention_is_ours(const char *path, bool *is_unfinished);
/** Marks the report that perfreel has just written for this recording. */
void reel_retention_mark_report(const char *path);
/** Marks all else that has appeared beside this recording. Call it when a hook ends, while the recording is held. */
void reel_retention_mark_hook_files(const char *path);
/** The rule above, for a recording with a timestamp or a file beside one. */
bool reel_retention_may_delete(const char *path);

/** reel_parse_size for a limit. A number below 1M needs a unit: taken as bytes, it would delete nearly everything. */
struct reel_error *reel_retention_parse_size(const char *text, uint64_t *bytes);
/** Deletes the oldest of our files until the rules hold. Only the age limit takes the newest. One thread at a time. */
struct reel_error *reel_retention_prune(struct reel_retention *retention, const struct reel_retention_rules *rules);
/** Deletes a recording, in either form, with its report. A hook's files stay. The caller has the proof. */
struct reel_error *reel_retention_remove(const char *path);
