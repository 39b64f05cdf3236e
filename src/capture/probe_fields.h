/* What a probe's braces ask for: "{sql=arg1:string, id=+8(arg2):u32, count}". docs/probes.md has the syntax. */
#pragma once

#include "base/units.h"
#include "elf/parameters.h"
#include "format/probe_format.h"

#define REEL_PROBE_MAX_NAME 40
#define REEL_PROBE_MAX_LOADS 3

struct reel_probe_field {
	char name[REEL_PROBE_MAX_NAME + 1];
	char source[REEL_PROBE_MAX_NAME + 1]; // "arg1", "retval" or a parameter's name.
	char length[REEL_PROBE_MAX_NAME + 1]; // The same for the length of a string that has no NUL; or "".
	uint8_t load_count;
	int32_t loads[REEL_PROBE_MAX_LOADS]; // The offsets at which pointers are followed, innermost first.
	struct reel_value_type type;	     // Its size is 0 until the source has given it one.
};

struct reel_probe_fields {
	struct reel_probe_field items[REEL_PROBE_MAX_FIELDS];
	size_t count;
};

/** `text` starts at the opening brace, and ends with the closing one. */
struct reel_error *reel_probe_fields_parse(const char *text, struct reel_probe_fields *fields);
/** Adds the field, unless the same one is there. Fails if another has its name. */
struct reel_error *reel_probe_fields_add(struct reel_probe_fields *fields, const struct reel_probe_field *field);
/** N for a source "argN"; otherwise 0. */
unsigned reel_probe_source_position(const char *source);
/** "s32", "x64" or "string". */
struct reel_label reel_value_type_name(struct reel_value_type type);
