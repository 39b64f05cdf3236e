/* Context switches and wake-ups as Perfetto's ftrace events, from which it draws CPU tracks and thread states. */
#pragma once

#include "analysis/rows.h"

/** The field of a Trace that holds each packet. */
enum { REEL_PERFETTO_PACKET = 1 };

struct reel_perfetto_sched;

/** NULL when memory runs out. */
struct reel_perfetto_sched *reel_perfetto_sched_new(const struct reel_recording *recording);
/** Appends a packet if the row, which may be any, is such an event. */
void reel_perfetto_sched_add(struct reel_perfetto_sched *sched, const struct reel_row *row, struct reel_buffer *out);
void reel_perfetto_sched_free(struct reel_perfetto_sched *sched);
