#include "analysis/tally.h"

struct counter {
	struct reel_tally_table *table;
	const struct reel_recording *recording;
	struct reel_time_sums cells;
	REEL_VEC(bool) kinds;
};

static void counter_release(struct counter *counter)
{
	reel_time_sums_release(&counter->cells);
	reel_vec_release(&counter->kinds);
}

static struct reel_error *count_rows(void *context, struct reel_row_batch *batch)
{
	struct counter *counter = context;
	struct reel_range *range = &counter->table->range;
	REEL_EACH(row, &batch->rows) {
		const struct reel_grouped_thread *thread =
			reel_thread_groups_find(&counter->table->groups, counter->recording, row);
		REEL_TRY_ALLOC(thread);
		uint64_t key = reel_time_sum_key(row->event->kind, thread->task, row->stack),
			 time = row->record->key.time;
		REEL_TRY_ALLOC(
			reel_time_sums_add(&counter->cells, 0, (struct reel_time_sum){ key, row->period, 1, 1 }));
		if (reel_time_is_real(time))
			*range =
				(struct reel_range){ range->end ? range->start : time, REEL_MAX(range->end, time + 1) };
	}
	return NULL;
}

struct reel_error *reel_tally_table_fill(struct reel_tally_table *table, struct reel_query *query,
					 struct reel_symbols *symbols, const struct reel_event *only)
{
	REEL_LOCAL(counter) counter = { .table = table, .recording = query->recording };
	if (query->recording->kinds.count > REEL_TIME_SUM_MAX_SERIES)
		return reel_error_new(REEL_ERR_LIMIT, "the inputs have more than %d events; export them one at a time",
				      REEL_TIME_SUM_MAX_SERIES);
	REEL_TRY_ALLOC(reel_time_sums_init(&counter.cells, 1, 1));
	if (only) {
		REEL_TRY_ALLOC(reel_vec_resize(&counter.kinds, query->recording->kinds.count));
		counter.kinds.items[only->kind] = true;
	}
	REEL_TRY(reel_rows_read(&(struct reel_row_reader){ .query = query,
							   .symbols = symbols,
							   .roles = REEL_ROW_SAMPLE | REEL_ROW_WAKER,
							   .kinds = counter.kinds.items,
							   .phase = "summing",
							   .stacks = &table->stacks,
							   .take = count_rows,
							   .context = &counter }));
	REEL_EACH_SLOT(struct reel_time_sum, cell, &counter.cells.buckets[0])
		REEL_TRY_ALLOC(reel_vec_push(&table->sums, *cell));
	REEL_TRY_ALLOC(reel_time_sums_sort(table->sums.items, table->sums.count));
	return NULL;
}

void reel_tally_table_release(struct reel_tally_table *table)
{
	reel_stacks_release(&table->stacks);
	reel_thread_groups_release(&table->groups);
	reel_vec_release(&table->sums);
}
