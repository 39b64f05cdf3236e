/* The files named OUTPUT.YYYYMMDDhhmmssCC: their names, and which of them are kept. Any thread may make any call. */
#pragma once

#include <stdbool.h>

#include "recorder/shared/settings.h"

/** The VERSION feature of every file that a recorder writes begins with this. */
#define REEL_RECORDER_MARK "perfreel "

struct reel_shelf;

/** NULL when memory runs out. */
struct reel_shelf *reel_shelf_new(const char *output);
void reel_shelf_free(struct reel_shelf *shelf);
REEL_DEFINE_AUTO(reel_shelf)

/** Gives something the name `path`, and fails with errnum EEXIST if that is taken. */
typedef struct reel_error *reel_naming_fn(void *context, const char *path);

/** Names a file by the present time, or the next free hundredth. Until it is released, pruning passes over it. */
struct reel_error *reel_shelf_put(struct reel_shelf *shelf, reel_naming_fn *name, void *context, char **path);
void reel_shelf_release_file(struct reel_shelf *shelf, const char *path);
/** Two reel_naming_fn: the context is a path to rename, and a struct reel_output to commit. */
reel_naming_fn reel_shelf_rename, reel_shelf_commit;

/** Deletes the oldest of our files until the rules hold. Only the age limit takes the newest. One thread at a time. */
struct reel_error *reel_shelf_prune(struct reel_shelf *shelf, const struct reel_retention_rules *rules);
/** Deletes a file, or a recording in directory form. */
struct reel_error *reel_shelf_remove(const char *path);
/** Whether a recorder of ours wrote it, under this user. `is_unfinished` may be NULL. */
bool reel_shelf_is_ours(const char *path, bool *is_unfinished);
