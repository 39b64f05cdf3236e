/* The files named OUTPUT.YYYYMMDDhhmmssCC: their names, and which of them are kept. Any thread may make any call. */
#pragma once

#include <stdbool.h>

#include "recorder/shared/settings.h"

/** The VERSION feature of every file that a recorder writes begins with this. */
#define REEL_RECORDER_MARK "perfreel "

struct reel_retention;

/** NULL when memory runs out. */
struct reel_retention *reel_retention_new(const char *output);
void reel_retention_free(struct reel_retention *retention);
REEL_DEFINE_AUTO(reel_retention)

/** Gives something the name `path`, and fails with errnum EEXIST if that is taken. */
typedef struct reel_error *reel_naming_fn(void *context, const char *path);

/** Names a file by the present time, or the next free hundredth. Until it is released, pruning passes over it. */
struct reel_error *reel_retention_put(struct reel_retention *retention, reel_naming_fn *name, void *context,
				      char **path);
void reel_retention_release_file(struct reel_retention *retention, const char *path);
/** Two reel_naming_fn: the context is a path to rename, and a struct reel_output to commit. */
reel_naming_fn reel_retention_rename, reel_retention_commit;

/** Deletes the oldest of our files until the rules hold. Only the age limit takes the newest. One thread at a time. */
struct reel_error *reel_retention_prune(struct reel_retention *retention, const struct reel_retention_rules *rules);
/** Deletes a file, or a recording in directory form. */
struct reel_error *reel_retention_remove(const char *path);
/** The length of `name` up to the end of its timestamp, if it begins BASE.YYYYMMDDhhmmssCC; else 0. NULL: any base. */
size_t reel_retention_stem(const char *name, const char *base);
/** Whether a recorder of ours wrote it, under this user. `is_unfinished` may be NULL. */
bool reel_retention_is_ours(const char *path, bool *is_unfinished);
