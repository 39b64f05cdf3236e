/* The values of a configuration: quotes, comments and command lines. Nothing is expanded. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"

struct reel_arguments {
	REEL_VEC(char *) words; // Owned.
};

/** Takes over `word`, which may be the NULL of a failed allocation. */
struct reel_error *reel_arguments_add(struct reel_arguments *arguments, char *word);
bool reel_arguments_equal(const struct reel_arguments *a, const struct reel_arguments *b);
/** Appends them as a shell would take them. */
void reel_arguments_print(const struct reel_arguments *arguments, struct reel_buffer *out);
void reel_arguments_release(struct reel_arguments *arguments);

/**
 * An owned copy of a value without its comment, and without quotes if they enclose all of it. A comment starts with a
 * blank and '#' or ';', outside quotes. *comment is that character, or NUL.
 */
struct reel_error *reel_value_plain(const char *value, char **plain, char *comment);
/** Splits at blanks, with quotes and backslashes as in a shell. */
struct reel_error *reel_value_split(const char *plain, struct reel_arguments *arguments);
