/* Runs a user's command on a finished file. */
#pragma once

#include "base/error.h"

/**
 * Runs `command "$1"` in /bin/sh, so that the path is an argument and never code; a command that has the word $1, or
 * $PERFREEL_SNAPSHOT, which is the same, is run as it is.
 * It gets a process group of its own, no input, and our standard error for both outputs. `variables` are
 * "NAME=value", end with NULL, and may be NULL.
 * Blocks until it has ended. Fails if it cannot start, dies by a signal, or is killed after `timeout` nanoseconds.
 */
struct reel_error *reel_shell_run(const char *command, const char *path, const char *const *variables, uint64_t timeout,
				  int *exit_status);
/** Runs nothing. A syntax error would otherwise look like the command's own verdict. `flag` is for the message. */
struct reel_error *reel_shell_check(const char *flag, const char *command);
/** Runs a program as reel_shell_run runs the shell. `arguments` end with NULL. It fails unless the status is 0. */
struct reel_error *reel_process_run(const char *program, const char *const *arguments, uint64_t timeout);
