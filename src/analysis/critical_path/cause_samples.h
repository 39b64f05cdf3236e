/* Writes an explanation as perf.data: a sample of the event cause:SPAN for each cause, weighted in nanoseconds. */
#pragma once

#include "analysis/critical_path/explanation.h"

/**
 * `fd` is an empty file, or with `as_pipe` anything. The result needs no binaries, and may join any number of
 * recordings: it names its functions itself, in KSYMBOL records. Each stack's root is the cause's kind.
 */
struct reel_error *reel_cause_samples_write(const struct reel_explanation *explanation, int fd, const char *name,
					    bool as_pipe);
