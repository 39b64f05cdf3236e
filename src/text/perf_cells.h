/* The cells of perf's tables that say what a row is: a command, a file, a symbol and so on. */
#pragma once

#include "analysis/profile/profile.h"

/** Strings and the recording are borrowed. */
struct reel_perf_cell_style {
	const struct reel_recording *recording; // Names a thread for the keys pid and tid.
	const char *separator;			// Between columns, or NULL. Within a name it becomes a dot.
	bool is_verbose;
};

void reel_perf_cell_print(const struct reel_perf_cell_style *style, const struct reel_row_label *label,
			  enum reel_sort_key key, struct reel_buffer *out);
/** The width that perf gives a column for the sake of this cell, which has `size` bytes. */
size_t reel_perf_cell_width(const struct reel_row_label *label, enum reel_sort_key key, size_t size);
/** Orders two labels by one key. */
int reel_perf_cell_compare(const struct reel_row_label *a, const struct reel_row_label *b, enum reel_sort_key key);
