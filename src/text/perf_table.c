#include "text/perf_table.h"

#include "text/perf_cells.h"

void reel_perf_table_release(struct reel_perf_table *table)
{
	reel_vec_release(&table->lines);
	reel_vec_release(&table->costs);
}

struct ordering {
	const struct reel_perf_table *table;
	const struct reel_columns *columns;
	bool has_callers_first;
};

static int compare_column(const struct ordering *ordering, const struct reel_perf_line *a,
			  const struct reel_perf_line *b, unsigned column)
{
	if (!reel_column_is_cost(column))
		return reel_perf_cell_compare(reel_perf_line_label(a, column), reel_perf_line_label(b, column), column);
	for (size_t event = 0; event < ordering->table->event_count; event++) {
		struct reel_cost x = reel_perf_line_cost(ordering->table, a, event, column),
				 y = reel_perf_line_cost(ordering->table, b, event, column);
		int order = column == REEL_COLUMN_SAMPLES ? REEL_COMPARE(y.samples, x.samples) :
							    REEL_COMPARE(y.period, x.period);
		if (order)
			return order;
	}
	if (column != REEL_COLUMN_CHILDREN)
		return 0;
	return ordering->has_callers_first ? REEL_COMPARE(b->deepest, a->deepest) :
					     REEL_COMPARE(a->deepest, b->deepest);
}

static int compare_lines(const void *left, const void *right, void *context)
{
	const struct ordering *ordering = context;
	const struct reel_perf_line *a = left, *b = right;
	int order = 0;
	for (size_t i = 0; i < ordering->columns->count && !order; i++)
		order = compare_column(ordering, a, b, ordering->columns->items[i]);
	return order ? order : REEL_COMPARE(a->costs, b->costs);
}

static void sort_lines(const struct ordering *ordering, struct reel_perf_line *lines, size_t count)
{
	if (count > 1)
		qsort_r(lines, count, sizeof *lines, compare_lines, (void *)ordering);
}

/* Gives the line zeroed costs of its own. */
static bool add_costs(struct reel_perf_table *table, struct reel_perf_line *line)
{
	line->costs = table->costs.count;
	return reel_vec_resize(&table->costs, line->costs + table->event_count);
}

static struct reel_error *add_event(struct reel_perf_table *table, struct reel_call_tree *tree, size_t event,
				    struct reel_table *by_labels)
{
	const struct reel_labels *labels = &tree->profile->labels;
	REEL_EACH(row, &table->events[event].rows) {
		union reel_value alone = { 0 }; // The number of the row's line, plus one.
		union reel_value *known = table->event_count > 1 ?
						  reel_table_put(by_labels, (uint64_t)row->task << 32 | row->code) :
						  &alone;
		REEL_TRY_ALLOC(known);
		if (!known->number) {
			struct reel_perf_line line = { &labels->tasks.labels.items[row->task],
						       &labels->code.labels.items[row->code],
						       .row = event ? NULL : row };
			if (!event && tree->profile->options.trees && tree->profile->options.children)
				REEL_TRY(reel_call_tree_depth(tree, table->events, row, &line.deepest));
			REEL_TRY_ALLOC(add_costs(table, &line) && reel_vec_push(&table->lines, line));
			known->number = table->lines.count;
		}
		table->costs.items[table->lines.items[known->number - 1].costs + event] =
			(struct reel_line_cost){ row->own, row->inclusive };
	}
	return NULL;
}

struct reel_error *reel_perf_table_fill(struct reel_perf_table *table, struct reel_call_tree *tree)
{
	REEL_LOCAL(reel_table) by_labels = { 0 };
	for (size_t event = 0; event < table->event_count; event++)
		REEL_TRY(add_event(table, tree, event, &by_labels));
	sort_lines(&(struct ordering){ table, &table->plan->order, tree->direction == REEL_TREE_CALLEES },
		   table->lines.items, table->lines.count);
	return NULL;
}

/* Appends a heading for each value that `lines` have for the key of this level, each followed by what it sums. */
static struct reel_error *nest(struct reel_perf_table *table, const struct reel_columns *keys, uint32_t level,
			       struct reel_perf_line *lines, size_t count)
{
	const struct ordering by_key = { .table = table,
					 .columns = &(struct reel_columns){ { keys->items[level] }, 1 } };
	const struct ordering by_cost = { .table = table,
					  .columns = &(struct reel_columns){ { REEL_COLUMN_OVERHEAD }, 1 } };
	REEL_LOCAL_VEC(struct reel_perf_line) headings = { 0 };
	REEL_LOCAL_VEC(size_t) starts = { 0 }; // In `lines`, by heading in the order of the key.
	size_t first_costs = table->costs.count;
	sort_lines(&by_key, lines, count);
	for (size_t i = 0; i < count; i++) {
		if (!i || compare_column(&by_key, &lines[i - 1], &lines[i], keys->items[level])) {
			struct reel_perf_line heading = { lines[i].task, lines[i].code,
							  level + 1 == keys->count ? lines[i].row : NULL,
							  .level = level };
			REEL_TRY_ALLOC(add_costs(table, &heading) && reel_vec_push(&headings, heading) &&
				       reel_vec_push(&starts, i));
		}
		for (size_t event = 0; event < table->event_count; event++)
			reel_cost_add(&table->costs.items[table->costs.count - table->event_count + event].own,
				      table->costs.items[lines[i].costs + event].own);
	}
	REEL_TRY_ALLOC(reel_vec_push(&starts, count));
	sort_lines(&by_cost, headings.items, headings.count);
	REEL_EACH(heading, &headings) {
		const size_t *start = &starts.items[(heading->costs - first_costs) / REEL_MAX(table->event_count, 1)];
		REEL_TRY_ALLOC(reel_vec_push(&table->lines, *heading));
		if (level + 1 < keys->count)
			REEL_TRY(nest(table, keys, level + 1, lines + start[0], start[1] - start[0]));
	}
	return NULL;
}

struct reel_error *reel_perf_table_nest(struct reel_perf_table *table, const struct reel_columns *keys)
{
	REEL_AUTO_FREE struct reel_perf_line *lines = REEL_TAKE(table->lines.items);
	size_t count = table->lines.count;
	table->lines.count = table->lines.capacity = 0;
	return nest(table, keys, 0, lines, count);
}
