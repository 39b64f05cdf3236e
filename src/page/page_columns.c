#include "page/page_columns.h"

void reel_column_end(struct reel_page_data *data, const char *key)
{
	reel_json_open(&data->json, key, '[');
	reel_json_u64(&data->json, NULL, data->column_start);
	reel_json_u64(&data->json, NULL, data->column_count);
	reel_json_close(&data->json, ']');
	data->column_start = data->columns.size;
	data->column_count = 0;
}

void reel_page_data_release(struct reel_page_data *data)
{
	reel_buffer_release(&data->text);
	reel_buffer_release(&data->columns);
}

/** Cells come by ascending key. Pruning can give several the same. */
static bool append_cell(struct reel_page_cells *flat, uint32_t bucket, const struct reel_time_sum *cell)
{
	struct reel_flat_series *series = &flat->series.items[reel_time_sum_series(cell->key)];
	struct reel_flat_cell next = { .bucket = bucket,
				       .task = reel_time_sum_task(cell->key),
				       .item = reel_time_sum_item(cell->key) };
	if (series->count) {
		const struct reel_flat_cell *last = reel_vec_last(series);
		if (last->bucket == next.bucket && last->task == next.task && last->item == next.item)
			next = series->items[--series->count];
	}
	next.open = (int32_t)((uint64_t)next.open + cell->entered - cell->left);
	next.count += cell->entered;
	next.weight += cell->weight;
	return reel_vec_push(series, next);
}

/** Gives the cells of stacks the page's numbers for those. False when memory runs out. */
static bool graft_cells(struct reel_page_graft *graft, struct reel_time_sum *cells, size_t count)
{
	enum { AHEAD = 16 };
	for (size_t i = 0; i < count; i++) {
		uint64_t key = cells[i].key, later = cells[REEL_MIN(i + AHEAD, count - 1)].key;
		reel_page_graft_prefetch(graft, reel_time_sum_task(later), reel_time_sum_item(later));
		if (!reel_series_event(graft->overview, reel_time_sum_series(key)))
			continue;
		uint32_t stack = reel_page_graft_stack(graft, reel_time_sum_task(key), reel_time_sum_item(key));
		if (stack == REEL_STACK_NONE)
			return false;
		cells[i].key = reel_time_sum_key(reel_time_sum_series(key), reel_time_sum_task(key), stack);
	}
	return true;
}

struct reel_error *reel_page_cells_flatten(struct reel_page_cells *flat, struct reel_page_graft *graft,
					   const uint32_t *tasks)
{
	const struct reel_overview *overview = graft->overview;
	REEL_LOCAL_VEC(struct reel_time_sum) sorted = { 0 };
	flat->bucket_count = overview->cells.bucket_count;
	flat->tasks = tasks;
	REEL_TRY_ALLOC(reel_vec_resize(&flat->series, 2 * overview->events.count));
	for (size_t bucket = 0; bucket < flat->bucket_count; bucket++) {
		sorted.count = 0;
		REEL_EACH_SLOT(struct reel_time_sum, cell, &overview->cells.buckets[bucket]) {
			REEL_TRY_ALLOC(reel_vec_push(&sorted, *cell));
		}
		REEL_TRY_ALLOC(graft_cells(graft, sorted.items, sorted.count) &&
			       reel_time_sums_sort(sorted.items, sorted.count));
		REEL_EACH(cell, &sorted)
			REEL_TRY_ALLOC(append_cell(flat, bucket, cell));
	}
	return NULL;
}

static bool continues_bucket(const struct reel_flat_series *series, const struct reel_flat_cell *cell)
{
	return cell > series->items && cell[-1].bucket == cell->bucket;
}

static bool continues_task(const struct reel_flat_series *series, const struct reel_flat_cell *cell)
{
	return continues_bucket(series, cell) && cell[-1].task == cell->task;
}

/** The period that all samples have, or 0. */
static uint64_t common_period(const struct reel_flat_series *series)
{
	uint64_t period =
		series->count && series->items[0].count ? series->items[0].weight / series->items[0].count : 0;
	REEL_EACH(cell, series)
		if (cell->weight != cell->count * period)
			return 0;
	return period;
}

void reel_page_cells_write(const struct reel_page_cells *flat, uint32_t number, bool is_span,
			   struct reel_page_data *data, const char *key)
{
	const struct reel_flat_series *series = &flat->series.items[number];
	reel_json_open(&data->json, key, '{');
	for (size_t bucket = 0, next = 0; bucket < flat->bucket_count; bucket++) {
		size_t first = next;
		while (next < series->count && series->items[next].bucket == bucket)
			next++;
		reel_column_add(data, next - first);
	}
	reel_column_end(data, "sizes");
	REEL_COLUMN(data, "tasks", cell, series,
		    flat->tasks[cell->task] - (continues_bucket(series, cell) ? flat->tasks[cell[-1].task] : 0));
	REEL_COLUMN(data, "items", cell, series, cell->item - (continues_task(series, cell) ? cell[-1].item : 0));
	REEL_COLUMN(data, "counts", cell, series, cell->count);
	uint64_t period = is_span ? 0 : common_period(series);
	if (is_span)
		REEL_COLUMN(data, "open", cell, series, reel_zigzag((int64_t)cell->open));
	if (period)
		reel_json_u64(&data->json, "period", period);
	else
		REEL_COLUMN(data, "weights", cell, series, is_span ? reel_zigzag(cell->weight) : cell->weight);
	reel_json_close(&data->json, '}');
}

void reel_page_cells_release(struct reel_page_cells *flat)
{
	REEL_EACH(series, &flat->series)
		reel_vec_release(series);
	reel_vec_release(&flat->series);
}
