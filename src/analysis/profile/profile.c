#include "analysis/profile/profile.h"

#include "analysis/profile/collector.h"
#include "base/radix.h"
#include "format/facts.h"
#include "format/wait_notes.h"
#include "os/parallel.h"

void reel_profile_free(struct reel_profile *profile)
{
	if (!profile)
		return;
	REEL_EACH(collector, &profile->collectors)
		reel_collector_release(collector);
	reel_vec_release(&profile->collectors);
	REEL_EACH(event, &profile->events)
		reel_vec_release(&event->rows);
	reel_vec_release(&profile->events);
	reel_vec_release(&profile->stacks);
	reel_labels_release(&profile->labels);
	pthread_mutex_destroy(&profile->labels.lock);
	free(profile);
}

struct totals {
	struct reel_inline_table own, inclusive;
	REEL_VEC(uint64_t) counted_in; // By code label: the last stack that it was counted for.
	uint64_t stack_count;
};

static void totals_release(struct totals *totals)
{
	reel_sums_release(&totals->own);
	reel_sums_release(&totals->inclusive);
	reel_vec_release(&totals->counted_in);
}

static struct reel_error *add_stack(struct reel_profile *profile, struct totals *totals,
				    struct reel_profile_stack stack)
{
	REEL_TRY_ALLOC(reel_sums_reserve(&totals->own, 1) && reel_sums_reserve(&totals->inclusive, stack.depth));
	REEL_TRY_ALLOC(!profile->options.trees || reel_vec_push(&profile->stacks, stack));
	reel_sums_add(&totals->own, reel_sum_key(stack.kind, stack.task, stack.levels[0].code), stack.cost);
	totals->stack_count++;
	// A function that calls itself still counts once a sample.
	for (const struct reel_level *level = stack.levels;
	     profile->options.children && level < stack.levels + stack.depth; level++) {
		if (totals->counted_in.items[level->code] != totals->stack_count)
			reel_sums_add(&totals->inclusive, reel_sum_key(stack.kind, stack.task, level->code),
				      stack.cost);
		totals->counted_in.items[level->code] = totals->stack_count;
	}
	return NULL;
}

static struct reel_error *add_collector(struct reel_profile *profile, struct totals *totals,
					struct reel_collector *collector, bool with_stacks)
{
	if (with_stacks) {
		size_t level_size = sizeof(struct reel_level) +
				    (reel_stacks_have_addresses(&profile->options) ? sizeof(uint64_t) : 0);
		REEL_EACH_SLOT(struct reel_sum, sum, &collector->sums) {
			struct reel_profile_row row = reel_sum_row(sum->key);
			const struct reel_interned *levels = &collector->stacks.strings.items[row.code];
			REEL_TRY(add_stack(profile, totals,
					   (struct reel_profile_stack){
						   (const struct reel_level *)(const void *)levels->data,
						   levels->size / level_size, row.kind, row.task, sum->cost }));
		}
	} else if (!totals->own.count) {
		reel_sums_release(&totals->own);
		totals->own = collector->sums;
		collector->sums = (struct reel_inline_table){ 0 };
	} else {
		REEL_TRY_ALLOC(reel_sums_merge(&totals->own, &collector->sums));
	}
	reel_sums_release(&collector->sums);
	return NULL;
}

struct ordering {
	struct reel_profile *profile;
	const struct reel_inline_table *own;
	uint32_t *task_ranks, *code_ranks; // Owned.
};

static void ordering_release(struct ordering *ordering)
{
	free(ordering->task_ranks);
	free(ordering->code_ranks);
}

/* From the least significant: rows go by cost, the highest first, and then by their labels. */
enum criterion { BY_LABELS, BY_SAMPLES, BY_OWN_PERIOD, BY_INCLUSIVE_PERIOD, CRITERIA };

static uint64_t sort_key(const struct ordering *ordering, const struct reel_profile_row *row, enum criterion criterion)
{
	if (criterion == BY_LABELS)
		return (uint64_t)ordering->task_ranks[row->task] << 32 | ordering->code_ranks[row->code];
	return ~(criterion == BY_SAMPLES    ? row->own.samples :
		 criterion == BY_OWN_PERIOD ? row->own.period :
					      row->inclusive.period);
}

static struct reel_error *sort_rows(const struct ordering *ordering, struct reel_profile_event *event)
{
	size_t count = event->rows.count;
	REEL_AUTO_FREE struct reel_pair *order = reallocarray(NULL, count + 1, sizeof *order);
	REEL_TRY_ALLOC(order);
	for (size_t i = 0; i < count; i++)
		order[i].value = i;
	for (enum criterion criterion = 0; criterion < CRITERIA; criterion++) {
		for (size_t i = 0; i < count; i++)
			order[i].key = sort_key(ordering, &event->rows.items[order[i].value], criterion);
		REEL_TRY_ALLOC(reel_radix_sort(order, count));
	}
	struct reel_profile_row *sorted = reallocarray(NULL, count + 1, sizeof *sorted);
	REEL_TRY_ALLOC(sorted);
	for (size_t i = 0; i < count; i++)
		sorted[i] = event->rows.items[order[i].value];
	free(event->rows.items);
	event->rows.items = sorted;
	event->rows.capacity = count + 1;
	return NULL;
}

static struct reel_error *add_row(struct reel_profile *profile, struct reel_profile_row row)
{
	struct reel_profile_event *event = &profile->events.items[row.kind];
	REEL_TRY_ALLOC(profile->labels.code.labels.items[row.code].is_left_out || reel_vec_push(&event->rows, row));
	reel_cost_add(&event->total, row.own);
	return NULL;
}

/* The labels that any collector's grid covers. */
static struct reel_grid extent_of_grids(const struct reel_profile *profile)
{
	struct reel_grid extent = { 0 };
	REEL_EACH(collector, &profile->collectors) {
		extent.tasks = REEL_MAX(extent.tasks, collector->grid.tasks);
		extent.codes = REEL_MAX(extent.codes, collector->grid.codes);
	}
	return extent;
}

/* Makes one kind's rows for all that the grids cover, which spares putting those through a table. */
static struct reel_error *add_grid_rows(struct reel_profile *profile, const struct reel_inline_table *own,
					uint32_t kind)
{
	enum { AHEAD = 16 };
	struct reel_grid extent = extent_of_grids(profile);
	for (uint32_t task = 0; task < extent.tasks; task++) {
		for (uint32_t code = 0; code < extent.codes; code++) {
			reel_sums_prefetch(own, reel_sum_key(kind, task, code + AHEAD));
			struct reel_profile_row row = {
				kind, task, code, .own = reel_sums_slot(own, reel_sum_key(kind, task, code))->cost
			};
			REEL_EACH(collector, &profile->collectors) {
				uint64_t *cell = reel_grid_cell(&collector->grid, kind, task, code);
				if (cell && *cell)
					reel_cost_add(&row.own, reel_grid_take(cell));
			}
			if (row.own.samples)
				REEL_TRY(add_row(profile, row));
		}
	}
	return NULL;
}

static struct reel_error *finish_event(void *context, const struct reel_job *job)
{
	const struct ordering *ordering = context;
	REEL_TRY(add_grid_rows(ordering->profile, ordering->own, job->number));
	return sort_rows(ordering, &ordering->profile->events.items[job->number]);
}

/* Makes an event of each kind, with the rows that lie outside the grids. */
static struct reel_error *add_table_rows(struct reel_profile *profile, const struct reel_recording *recording,
					 const struct totals *totals)
{
	const struct reel_inline_table *all = profile->options.children ? &totals->inclusive : &totals->own;
	struct reel_grid extent = extent_of_grids(profile);
	REEL_EACH(event, &recording->kinds)
		REEL_TRY_ALLOC(reel_vec_push(&profile->events, (struct reel_profile_event){ .event = *event }));
	REEL_EACH(collector, &profile->collectors)
		for (size_t kind = 0; kind < collector->hidden.count; kind++)
			reel_cost_add(&profile->events.items[kind].hidden, collector->hidden.items[kind]);
	REEL_EACH_SLOT(struct reel_sum, sum, all) {
		struct reel_profile_row row = reel_sum_row(sum->key);
		row.own = all == &totals->own ? sum->cost : reel_sums_slot(&totals->own, sum->key)->cost;
		row.inclusive = all == &totals->own ? (struct reel_cost){ 0 } : sum->cost;
		if (row.task >= extent.tasks || row.code >= extent.codes)
			REEL_TRY(add_row(profile, row));
	}
	return NULL;
}

/** That is the recording of a process that hung throughout. Its notes, one for each thread, stand in for samples. */
static bool has_only_facts(const struct reel_recording *recording)
{
	REEL_EACH(part, &recording->parts)
		REEL_EACH(event, &part->input->meta->events)
			if (!reel_event_is_fact(*event) && (*event)->index < part->totals.events.count &&
			    part->totals.events.items[(*event)->index].samples)
				return false;
	return true;
}

static bool is_profiled(const struct reel_profile_event *event, bool shows_waits)
{
	return !reel_event_is_fact(event->event) ||
	       (shows_waits && event->rows.count && reel_event_is_wait_note(event->event));
}

static void keep_wanted_events(struct reel_profile *profile, const struct reel_query *query)
{
	size_t kept = 0;
	bool shows_waits = has_only_facts(query->recording);
	REEL_EACH(event, &profile->events)
		if (is_profiled(event, shows_waits) && reel_selector_wants(query->selector, event->event) &&
		    (!profile->options.kinds || profile->options.kinds[event->event->kind]))
			profile->events.items[kept++] = *event;
		else
			reel_vec_release(&event->rows);
	profile->events.count = kept;
}

static int compare_stacks(const void *left, const void *right)
{
	const struct reel_profile_stack *a = left, *b = right;
	return a->kind != b->kind ? REEL_COMPARE(a->kind, b->kind) : REEL_COMPARE(a->task, b->task);
}

struct reel_error *reel_profile_build(struct reel_query *query, struct reel_symbols *symbols,
				      const struct reel_profile_options *options, struct reel_profile **out)
{
	const struct reel_recording *recording = query->recording;
	if (recording->kinds.count > REEL_MOST_PROFILED_KINDS)
		return reel_error_new(REEL_ERR_LIMIT, "more than %d events; report on fewer inputs",
				      REEL_MOST_PROFILED_KINDS);
	REEL_AUTO(reel_profile) profile = malloc(sizeof *profile);
	REEL_TRY_ALLOC(profile);
	*profile = (struct reel_profile){
		.options = *options,
		.labels = { .sort = options->sort, .style = options->style, .lock = PTHREAD_MUTEX_INITIALIZER }
	};
	REEL_TRY_ALLOC(reel_vec_resize(&profile->collectors, recording->threads));

	struct reel_collecting collecting = {
		profile, query, symbols, options->children || options->trees, reel_recording_reads_counters(recording),
		{ 0 }
	};
	struct reel_pass pass = { .samples_only = true, .kinds = options->kinds, .phase = "summing" };
	reel_pass_add(&pass, (struct reel_stage){ reel_collect, &collecting, false });
	struct reel_error *error = reel_query_run(query, &pass);
	REEL_LOCAL(totals) totals = { .own = collecting.overflow };
	REEL_TRY(error);
	REEL_TRY_ALLOC(reel_vec_resize(&totals.counted_in, profile->labels.code.labels.count));
	REEL_EACH(collector, &profile->collectors)
		REEL_TRY(add_collector(profile, &totals, collector, collecting.with_stacks));
	REEL_TRY_ALLOC(reel_sums_reserve(&totals.own, 1));
	REEL_TRY(add_table_rows(profile, recording, &totals));

	REEL_LOCAL(ordering) ordering = { profile, &totals.own, reel_label_ranks(&profile->labels.tasks),
					  reel_label_ranks(&profile->labels.code) };
	REEL_TRY_ALLOC(ordering.task_ranks && ordering.code_ranks);
	REEL_TRY(reel_parallel_run(recording->threads, profile->events.count, finish_event, &ordering));
	keep_wanted_events(profile, query);
	reel_vec_sort(&profile->stacks, compare_stacks);
	*out = REEL_TAKE(profile);
	return NULL;
}
