/* A made-up tracepoint event, and samples of it. Any failure ends the test. */
#pragma once

#include "format/tracing.h"
#include "support/fixture.h"

/** One line of a format file: `REEL_TRACED_FIELD("int prio", 8, 4, 1)`. */
#define REEL_TRACED_FIELD(declaration, offset, size, is_signed)                                                        \
	"\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:" #is_signed ";\n"
/** What a format file has before its own fields. */
#define REEL_TRACED_START                                                                                              \
	"name: probe\nID: 7\nformat:\n" REEL_TRACED_FIELD("unsigned short common_type", 0, 2, 0)                       \
		REEL_TRACED_FIELD("int common_pid", 4, 4, 1) "\n"

/** Gives the fixture these format files, and appends an event called test:probe for each. */
void reel_traced_declare(struct reel_fixture *fixture, const char *const *formats, size_t count);
/** Replaces the fixture's records by one sample of thread 11 in process 10, on CPU 3. Valid until the next. */
struct reel_record reel_traced_sample(struct reel_fixture *fixture, const struct reel_event *event, const void *payload,
				      size_t size);
