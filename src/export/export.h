/* Writers of other tools' formats. docs/export.md describes each. */
#pragma once

#include "analysis/critical_path/explanation.h"
#include "analysis/rows.h"
#include "base/json.h"
#include "os/outfile.h"

struct reel_export {
	struct reel_query *query;
	struct reel_symbols *symbols;
	struct reel_outfile *out;
	const char *host;			    // Replaces the recorded name; or NULL.
	const struct reel_event *event;		    // For a format that has room for one.
	bool counts_samples;			    // There, each weighs 1 instead of its period.
	const struct reel_explanation *explanation; // For sqlite; or NULL.
};

typedef struct reel_error *reel_export_fn(const struct reel_export *job);

reel_export_fn reel_export_folded, reel_export_pprof, reel_export_perfetto, reel_export_firefox, reel_export_sqlite,
	reel_export_csv, reel_export_jsonl;

/** The selected event that a profile is most likely wanted of; NULL if none has samples. *others counts the rest. */
const struct reel_event *reel_export_choose_event(const struct reel_query *query, const char *span_definition,
						  size_t *others);

/* For the writers */

/** "" if it is not known. */
const char *reel_export_host(const struct reel_export *job, const struct reel_part *part);
/** Writes the buffer out and empties it. */
struct reel_error *reel_export_flush(const struct reel_export *job, struct reel_buffer *buffer);
/** Does so only once the buffer is worth a system call. */
struct reel_error *reel_export_drain(const struct reel_export *job, struct reel_buffer *buffer);

/** Appends a function's name, or "[FILE]" where it has none. Escaped for a line of text. */
void reel_export_function(struct reel_buffer *out, const struct reel_function *function);
/** Appends a stack from its outermost function in, with semicolons between. Those inside names become colons. */
void reel_export_stack(struct reel_buffer *out, const struct reel_stacks *stacks, uint32_t stack,
		       struct reel_numbers *path);
/** Appends what a row says beyond its columns: a span's details, a payload's fields, a mark's text. Escaped. */
void reel_export_detail(struct reel_buffer *out, const struct reel_row *row);
/** Writes a tracepoint's payload as an object. False, with nothing written, if the row has none. */
bool reel_export_fields(struct reel_json *json, const char *key, const struct reel_row *row);
