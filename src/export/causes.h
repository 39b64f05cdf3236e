/* The rows that the exports make of an explanation: one for each cause of each case. */
#pragma once

#include "analysis/critical_path/explanation.h"

/** The innermost function of the program's own; else the innermost; else "". */
const char *reel_cause_function(const struct reel_cause *cause);
/** Appends one JSON object and a newline for each cause. `host` replaces the recorded name, or is NULL. */
void reel_causes_write_lines(const struct reel_explanation *explanation, const char *host, struct reel_buffer *out);
