/* One key of a profile's label, as a cell of a table or as a member of a JSON object. */
#pragma once

#include "analysis/profile/labels.h"
#include "base/json.h"

/** By enum reel_sort_key. */
extern const char *const reel_key_titles[];

void reel_label_print(struct reel_buffer *out, const struct reel_row_label *label, enum reel_sort_key key);
void reel_label_json(struct reel_json *json, const struct reel_row_label *label, enum reel_sort_key key);
