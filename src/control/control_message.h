/*
 * The lines of the control protocol, which docs/daemon.md specifies. Requests and replies have one form:
 *
 *   perfreel/1 WORD NAME=VALUE ... LF
 *
 * In a value, a byte that is not visible ASCII, and the percent sign, are written as %XX.
 */
#pragma once

#include "base/buffer.h"

#define REEL_CONTROL_VERSION 1
#define REEL_CONTROL_MAX_LINE 16384
#define REEL_CONTROL_MAX_FIELDS 64

struct reel_message_field {
	const char *name, *value; // Borrowed from the line.
};

struct reel_message {
	const char *word; // Borrowed from the line.
	struct reel_message_field fields[REEL_CONTROL_MAX_FIELDS];
	size_t count;
};

/** Decodes a line in place. line[length] is its line feed, and is overwritten too. */
struct reel_error *reel_message_parse(char *line, size_t length, struct reel_message *message);
/** NULL if there is no such field. */
const char *reel_message_get(const struct reel_message *message, const char *name);
/** 0 if there is no such field, or it is no number. */
uint64_t reel_message_get_number(const struct reel_message *message, const char *name);
bool reel_message_is(const struct reel_message *message, const char *word);

/* To write a line: begin, add fields, end. */

void reel_message_begin(struct reel_buffer *out, const char *word);
/** A NULL value leaves the field out. */
void reel_message_text(struct reel_buffer *out, const char *name, const char *value);
void reel_message_number(struct reel_buffer *out, const char *name, uint64_t value);
/** Adds all the fields of another message, but for those named `except`, which may be NULL. */
void reel_message_copy_fields(struct reel_buffer *out, const struct reel_message *message, const char *except);
void reel_message_end(struct reel_buffer *out);
