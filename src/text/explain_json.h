/* `explain` for programs. docs/explain.md lists the keys. */
#pragma once

#include "analysis/critical_path/explanation.h"

void reel_explanation_json(const struct reel_explanation *explanation, struct reel_buffer *out);
