/* What `explain` prints. */
#pragma once

#include "analysis/critical_path/explanation.h"

/** The cases of one recording, or the groups of several. */
void reel_explanation_print(const struct reel_explanation *explanation, struct reel_buffer *out);
