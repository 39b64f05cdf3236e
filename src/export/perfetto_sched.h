/* The scheduler model's changes as Perfetto's ftrace events, from which it draws CPU tracks and thread states. */
#pragma once

#include "analysis/rows.h"
#include "export/export.h"

/** The field of a Trace that holds each packet. */
enum { REEL_PERFETTO_PACKET = 1 };

struct reel_perfetto_sched;

/** Packets are appended to `out`, which is borrowed, as is the job. */
struct reel_error *reel_perfetto_sched_new(const struct reel_export *job, struct reel_buffer *out,
					   struct reel_perfetto_sched **sched);
/** Takes every row, in order. */
struct reel_error *reel_perfetto_sched_add(struct reel_perfetto_sched *sched, const struct reel_row *row);
/** After the last row. If selectors kept records from the model, it reads the recording again. */
struct reel_error *reel_perfetto_sched_finish(struct reel_perfetto_sched *sched);
void reel_perfetto_sched_free(struct reel_perfetto_sched *sched);
