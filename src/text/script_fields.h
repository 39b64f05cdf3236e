/* -F: which fields script prints for each event. */
#pragma once

#include "format/meta.h"

enum reel_script_field {
	REEL_SCRIPT_COMM = 1 << 0,
	REEL_SCRIPT_TID = 1 << 1,
	REEL_SCRIPT_PID = 1 << 2,
	REEL_SCRIPT_TIME = 1 << 3,
	REEL_SCRIPT_CPU = 1 << 4,
	REEL_SCRIPT_EVENT = 1 << 5,
	REEL_SCRIPT_TRACE = 1 << 6,
	REEL_SCRIPT_IP = 1 << 7,
	REEL_SCRIPT_SYM = 1 << 8,
	REEL_SCRIPT_DSO = 1 << 9,
	REEL_SCRIPT_DSOFF = 1 << 10,
	REEL_SCRIPT_ADDR = 1 << 11,
	REEL_SCRIPT_SYMOFF = 1 << 12,
	REEL_SCRIPT_SRCLINE = 1 << 13,
	REEL_SCRIPT_PERIOD = 1 << 14,
	REEL_SCRIPT_IREGS = 1 << 15,
	REEL_SCRIPT_UREGS = 1 << 16,
	REEL_SCRIPT_BRSTACK = 1 << 17,
	REEL_SCRIPT_BRSTACKSYM = 1 << 18,
	REEL_SCRIPT_BRSTACKOFF = 1 << 19,
	REEL_SCRIPT_DATA_SRC = 1 << 20,
	REEL_SCRIPT_WEIGHT = 1 << 21,
	REEL_SCRIPT_INS_LAT = 1 << 22,
	REEL_SCRIPT_BPF_OUTPUT = 1 << 23,
	REEL_SCRIPT_PHYS_ADDR = 1 << 24,
	REEL_SCRIPT_MISC = 1 << 25,
	REEL_SCRIPT_TOD = 1 << 26,
	REEL_SCRIPT_DATA_PAGE_SIZE = 1 << 27,
	REEL_SCRIPT_CODE_PAGE_SIZE = 1 << 28,
	REEL_SCRIPT_FLAGS = 1 << 29,   // Of a decoded branch, so always blank.
	REEL_SCRIPT_NOTHING = 1 << 30, // Fields that print nothing outside a decoded hardware trace.
};

enum reel_script_class {
	REEL_SCRIPT_HARDWARE,
	REEL_SCRIPT_SOFTWARE,
	REEL_SCRIPT_TRACEPOINT,
	REEL_SCRIPT_RAW,
	REEL_SCRIPT_BREAKPOINT,
	REEL_SCRIPT_OTHER,
	REEL_SCRIPT_CLASSES,
};

/** Changes to the usual fields. A zeroed one has none. */
struct reel_script_fields {
	struct reel_field_choice {
		bool replaces; // Only `added` is printed.
		uint32_t added, removed;
	} by_class[REEL_SCRIPT_CLASSES];
};

/** Applies one argument of -F: "comm,tid", "+pid,-dso", "sw:ip,sym" or "trace:". */
struct reel_error *reel_script_fields_parse(struct reel_script_fields *fields, const char *text);
/** The fields that were asked for by name, for any class. */
uint32_t reel_script_fields_named(const struct reel_script_fields *fields);
/** What to print for the event; 0 leaves its samples out. What it did not record is dropped. */
uint32_t reel_script_fields_for(const struct reel_script_fields *fields, const struct reel_event *event,
				bool with_stacks);
/** Fails if a field was asked for by name that none of the events recorded. */
struct reel_error *reel_script_fields_check(const struct reel_script_fields *fields,
					    const struct reel_event *const *events, size_t count);
