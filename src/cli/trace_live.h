/* `perfreel trace` on running programs. */
#pragma once

#include "capture/options.h"
#include "os/outfile.h"
#include "text/trace_text.h"

/** Traces until the target ends or a signal comes. *status is the command's. `target` needs no events. */
struct reel_error *reel_trace_live(struct reel_trace *trace, const struct reel_capture_options *target,
				   const struct reel_outfile *output, int *status);
