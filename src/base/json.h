/* Writes JSON into a buffer, placing the commas. `key` is NULL inside an array and at the top. */
#pragma once

#include "base/buffer.h"

struct reel_json {
	struct reel_buffer *out; // Borrowed. It may be flushed between calls.
	bool needs_comma;
};

/** `bracket` is '{' or '['. */
void reel_json_open(struct reel_json *json, const char *key, char bracket);
/** `bracket` is '}' or ']'. */
void reel_json_close(struct reel_json *json, char bracket);
/** NULL gives null. */
void reel_json_string(struct reel_json *json, const char *key, const char *text);
void reel_json_u64(struct reel_json *json, const char *key, uint64_t value);
void reel_json_i64(struct reel_json *json, const char *key, int64_t value);
/** What is not finite gives null. */
void reel_json_double(struct reel_json *json, const char *key, double value);
void reel_json_bool(struct reel_json *json, const char *key, bool value);
/** Starts a value that the caller appends to json->out itself. */
void reel_json_key(struct reel_json *json, const char *key);
