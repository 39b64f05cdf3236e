#include "text/perf_columns.h"

#include <strings.h>

/* perf takes any start of a name, and the first name that fits. */
static const struct {
	const char *name;
	unsigned column;
	const char *title;
} known[] = {
	{ "pid", REEL_SORT_TID, "    Pid:Command" },
	{ "tid", REEL_SORT_TID, NULL },
	{ "tgid", REEL_SORT_PID, "   Tgid:Command" },
	{ "comm", REEL_SORT_COMM, "Command" },
	{ "dso", REEL_SORT_DSO, "Shared Object" },
	{ "symbol", REEL_SORT_SYM, "Symbol" },
	{ "cpu", REEL_SORT_CPU, "CPU" },
	{ "srcline", REEL_SORT_SRCLINE, "Source:Line" },
	{ "trace", REEL_SORT_TRACE, "Trace output" },
	{ "addr", REEL_SORT_ADDR, "Address" },
	{ "overhead", REEL_COLUMN_OVERHEAD, "Overhead" },
	{ "overhead_children", REEL_COLUMN_CHILDREN, "Children" },
	{ "sample", REEL_COLUMN_SAMPLES, "Samples" },
	{ "period", REEL_COLUMN_PERIOD, "Period" },
	{ "span", REEL_SORT_SPAN, "Span" },
};

const char *reel_column_title(unsigned column)
{
	size_t i = 0;
	while (known[i].column != column)
		i++;
	return known[i].title;
}

static void add_column(struct reel_columns *columns, unsigned column)
{
	for (size_t i = 0; i < columns->count; i++)
		if (columns->items[i] == column)
			return;
	columns->items[columns->count++] = column;
}

static void add_columns(struct reel_columns *columns, const struct reel_columns *more)
{
	for (size_t i = 0; i < more->count; i++)
		add_column(columns, more->items[i]);
}

static struct reel_error *add_list(struct reel_columns *columns, const char *option, const char *list)
{
	for (size_t length; (length = strcspn(list += strspn(list, "+, "), ", ")); list += length) {
		size_t i = 0;
		while (i < REEL_COUNT(known) && strncasecmp(list, known[i].name, length) != 0)
			i++;
		if (i == REEL_COUNT(known))
			return reel_error_new(
				REEL_ERR_USAGE,
				"%s: perfreel has no column '%.*s', only overhead, overhead_children, sample, period, "
				"comm, pid, tgid, cpu, dso, sym, srcline, addr, trace and span; perf report reads the same file",
				option, (int)length, list);
		add_column(columns, known[i].column);
	}
	return columns->count ? NULL :
				reel_error_new(REEL_ERR_USAGE, "%s: name at least one column, such as sym", option);
}

/* A column is left out if a filter leaves it one value, unless no other would tell what a row is. */
static void drop_constant_keys(struct reel_columns *shown, unsigned constant_keys)
{
	struct reel_columns kept = { 0 };
	bool has_key = false;
	for (size_t i = 0; i < shown->count; i++) {
		if (constant_keys >> shown->items[i] & 1)
			continue;
		add_column(&kept, shown->items[i]);
		has_key |= !reel_column_is_cost(shown->items[i]);
	}
	if (has_key)
		*shown = kept;
}

struct reel_error *reel_columns_plan(const struct reel_column_request *request, struct reel_column_plan *plan)
{
	*plan = (struct reel_column_plan){ 0 };
	bool has_own_fields = request->fields && request->fields[0] != '+';
	if (!has_own_fields) {
		plan->says_self = request->children;
		if (request->children)
			add_column(&plan->order, REEL_COLUMN_CHILDREN);
		add_column(&plan->order, REEL_COLUMN_OVERHEAD);
		plan->shown = plan->order;
		if (request->samples)
			add_column(&plan->shown, REEL_COLUMN_SAMPLES);
		if (request->period)
			add_column(&plan->shown, REEL_COLUMN_PERIOD);
	}
	if (request->sort ? request->sort[0] == '+' : !has_own_fields)
		REEL_TRY(add_list(&plan->order, "--sort", request->only_tracepoints ? "trace" : "comm,dso,sym"));
	if (request->sort)
		REEL_TRY(add_list(&plan->order, "--sort", request->sort));
	if (request->fields)
		REEL_TRY(add_list(&plan->shown, "--fields", request->fields));
	add_columns(&plan->shown, &plan->order);
	add_columns(&plan->order, &plan->shown);
	for (size_t i = 0; i < plan->order.count; i++)
		if (!reel_column_is_cost(plan->order.items[i]))
			reel_sort_add(&plan->keys, plan->order.items[i]);
	if (reel_sort_has(&plan->keys, REEL_SORT_TID))
		reel_sort_add(&plan->keys, REEL_SORT_PID); // Both find the thread's name.
	drop_constant_keys(&plan->shown, request->constant_keys);
	return NULL;
}
