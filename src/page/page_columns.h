/* The page's data is JSON that points into columns of numbers. web/src/format.d.ts describes both. */
#pragma once

#include "base/json.h"
#include "base/varint.h"
#include "page/page_tree.h"

struct reel_page_data {
	struct reel_buffer text, columns;
	struct reel_json json; // Into `text`.
	size_t column_start, column_count;
};

static inline void reel_column_add(struct reel_page_data *data, uint64_t value)
{
	reel_varint_add(&data->columns, value);
	data->column_count++;
}

/** Names the numbers that were added since the last column. */
void reel_column_end(struct reel_page_data *data, const char *key);
void reel_page_data_release(struct reel_page_data *data);

/** Writes a whole column: `value` for each `item` of a vector. */
#define REEL_COLUMN(data, key, item, vec, value)                                                                       \
	do {                                                                                                           \
		REEL_EACH(item, vec)                                                                                   \
			reel_column_add(data, value);                                                                  \
		reel_column_end(data, key);                                                                            \
	} while (0)

struct reel_flat_cell {
	uint32_t bucket, task, item;
	int32_t open;
	uint64_t count, weight;
};

struct reel_flat_series {
	struct reel_flat_cell *items; // Owned; a vector as in base/vec.h, by bucket, task and item.
	size_t count, capacity;
};

/** An overview's cells in the page's terms. Zeroed, there are none. */
struct reel_page_cells {
	REEL_VEC(struct reel_flat_series) series;
	size_t bucket_count;
	const uint32_t *tasks; // Borrowed.
};

/** `tasks` gives the page's number for each of the overview's tasks that is not folded, in their order. */
struct reel_error *reel_page_cells_flatten(struct reel_page_cells *flat, struct reel_page_graft *graft,
					   const uint32_t *tasks);
/** Writes one series as StoredCells. */
void reel_page_cells_write(const struct reel_page_cells *flat, uint32_t number, bool is_span,
			   struct reel_page_data *data, const char *key);
void reel_page_cells_release(struct reel_page_cells *flat);
