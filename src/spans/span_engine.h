/* The passing of time for spans: records are handed to the hooks, losses begin and end, and the recording ends. */
#pragma once

#include "spans/span_state.h"

struct reel_error *reel_span_engine_new(const struct reel_span_definitions *definitions,
					const struct reel_span_options *options, struct reel_span_output *output,
					struct reel_span_engine **engine);
/** Forgets all but the rules and the losses. */
void reel_span_engine_reset(struct reel_span_engine *engine);
void reel_span_engine_free(struct reel_span_engine *engine);
/** Hears of a record of `port`, and writes the spans that belong before it. */
struct reel_error *reel_span_engine_see(struct reel_span_port *port, const struct reel_record *record);
/** Fetches into the cache what it will need for these records, which are at most REEL_SPAN_FORESIGHT. */
void reel_span_engine_foresee(const struct reel_span_port *port, const struct reel_record *records, size_t count);
/** Lets time pass. */
struct reel_error *reel_span_engine_advance(struct reel_span_engine *engine, uint64_t time);
/** Writes the open spans, cut at `edge`. With `is_final` nothing follows the edge. */
struct reel_error *reel_span_engine_cut(struct reel_span_engine *engine, uint64_t edge, uint64_t stamp, bool is_final);
/** Hears of the records on one side of a cut, and uses them up. */
struct reel_error *reel_span_engine_replay(struct reel_span_port *port, struct reel_span_edge *side);
/** Writes and counts the open spans, and takes no more records. */
struct reel_error *reel_span_engine_finish(struct reel_span_engine *engine);
