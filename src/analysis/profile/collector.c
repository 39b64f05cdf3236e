#include "analysis/profile/collector.h"

#include "analysis/own_code.h"
#include "format/counters.h"
#include "format/span_payload.h"
#include "symbols/resolve_batch.h"

/* All collectors' tables together stay below this, unless they hold stacks. */
#define TABLE_MEMORY REEL_MIB(192)
#define GRID_MEMORY REEL_MIB(128)
#define LARGEST_GRID REEL_MIB(24)
#define SUMS_IN_CACHE 65536

void reel_collector_release(struct reel_collector *collector)
{
	reel_resolver_free(collector->resolver);
	reel_labeller_release(&collector->labeller);
	reel_sums_release(&collector->sums);
	reel_grid_release(&collector->grid);
	reel_intern_release(&collector->stacks);
	reel_vec_release(&collector->levels);
	reel_vec_release(&collector->addresses);
	reel_buffer_release(&collector->detail);
	reel_vec_release(&collector->hidden);
}

static struct reel_error *too_many_rows(void)
{
	return reel_error_new(REEL_ERR_LIMIT,
			      "out of memory, or more than 16 million distinct tasks, places or stacks; "
			      "use fewer --sort keys, or select less of the recording");
}

static uint32_t label_new_function(struct reel_collector *collector, const struct reel_tasks *tasks,
				   const struct reel_record *record)
{
	const char *comm;
	struct reel_frame frame = { .function = reel_resolver_function(collector->resolver, tasks, record, &comm) };
	return reel_label_code(&collector->labeller, &frame, false);
}

/* A large profile's sums do not fit the cache, so a group's sums are prefetched before any is used. */
static struct reel_error *add_group(struct reel_collector *collector, const struct reel_tasks *timeline,
				    const struct reel_record *records, const struct reel_resolved *resolved,
				    size_t count)
{
	const unsigned id_keys = 1U << REEL_SORT_PID | 1U << REEL_SORT_TID | 1U << REEL_SORT_CPU;
	const bool by_ids = collector->labeller.shared->sort.mask & id_keys;
	const struct reel_grid grid = collector->grid;
	uint32_t tasks[REEL_RESOLVE_BATCH], codes[REEL_RESOLVE_BATCH];
	uint64_t *cells[REEL_RESOLVE_BATCH];
	REEL_TRY_ALLOC(reel_sums_reserve(&collector->sums, count));
	for (size_t i = 0; i < count; i++) {
		bool is_same = i && !by_ids && resolved->comms[i] == resolved->comms[i - 1];
		tasks[i] = is_same ? tasks[i - 1] :
				     reel_label_task(&collector->labeller, resolved->comms[i], NULL, &records[i]);
		uint32_t known = reel_label_known_function(&collector->labeller, resolved->functions[i]);
		codes[i] = REEL_LIKELY(known) ? known - 1 : label_new_function(collector, timeline, &records[i]);
		cells[i] = reel_grid_cell(&grid, records[i].event->kind, tasks[i], codes[i]);
		if (cells[i])
			__builtin_prefetch(cells[i], 1);
		else
			reel_sums_prefetch(&collector->sums, reel_sum_key(records[i].event->kind, tasks[i], codes[i]));
	}
	for (size_t i = 0; i < count; i++) {
		struct reel_cost cost = { 1, reel_sample_period(&records[i]) };
		if (cells[i] && reel_grid_add(cells[i], cost.period))
			continue;
		if (tasks[i] == REEL_LABEL_LIMIT || codes[i] == REEL_LABEL_LIMIT)
			return too_many_rows();
		if (cells[i])
			reel_cost_add(&cost, reel_grid_take(cells[i]));
		reel_sums_add(&collector->sums, reel_sum_key(records[i].event->kind, tasks[i], codes[i]), cost);
	}
	return NULL;
}

/* Sizes the grid for the labels known so far. It is remade each time the sums outside it have doubled. */
static struct reel_error *resize_grid(struct reel_collector *collector, const struct reel_recording *recording)
{
	struct reel_labels *labels = collector->labeller.shared;
	if (collector->sums.count < 2 * collector->sums_at_grid + SUMS_IN_CACHE)
		return NULL;
	pthread_mutex_lock(&labels->lock);
	size_t tasks = labels->tasks.labels.count, codes = labels->code.labels.count;
	pthread_mutex_unlock(&labels->lock);
	REEL_TRY_ALLOC(reel_grid_drain(&collector->grid, &collector->sums));
	REEL_TRY_ALLOC(reel_grid_make(&collector->grid, tasks, recording->kinds.count, codes + codes / 8,
				      REEL_MIN(GRID_MEMORY / recording->threads, LARGEST_GRID)));
	collector->sums_at_grid = collector->sums.count;
	return NULL;
}

static struct reel_error *collect_flat(struct reel_collector *collector, const struct reel_recording *recording,
				       const struct reel_records *records)
{
	struct reel_resolved resolved;
	for (size_t at = 0, count; at < records->count; at += count) {
		const struct reel_record *group = &records->items[at];
		const struct reel_tasks *tasks = reel_recording_tasks(recording, group);
		count = reel_resolve_batch(collector->resolver, tasks, group, records->count - at, &resolved);
		REEL_TRY(add_group(collector, tasks, group, &resolved, count));
	}
	return resize_grid(collector, recording);
}

/* A function's inclusive cost holds what it calls, whether or not the filter names that too. */
static bool chooses_frames(const struct reel_profile_options *options)
{
	return options->children && options->code_filter;
}

static bool has_any_row(struct reel_collector *collector)
{
	REEL_EACH(level, &collector->levels)
		if (level->code != reel_label_left_out(&collector->labeller))
			return true;
	return false;
}

static bool add_level(const struct reel_collecting *collecting, struct reel_collector *collector,
		      const struct reel_frame *frame)
{
	const struct reel_profile_options *options = &collecting->profile->options;
	bool has_row = !chooses_frames(options) || reel_code_filter_keeps(options->code_filter, frame->function);
	struct reel_level level = { .frame = options->trees ? reel_label_code(&collector->labeller, frame, true) : 0 };
	if (options->children || !collector->levels.count)
		level.code = has_row ? reel_label_code(&collector->labeller, frame, false) :
				       reel_label_left_out(&collector->labeller);
	if (reel_stacks_have_addresses(options) &&
	    !reel_vec_push(&collector->addresses, frame->function->is_known ? 0 : frame->ip))
		return false;
	return level.code != REEL_LABEL_LIMIT && level.frame != REEL_LABEL_LIMIT &&
	       reel_vec_push(&collector->levels, level);
}

static struct reel_frame own_frame(struct reel_collector *collector, const struct reel_tasks *tasks,
				   const struct reel_record *record)
{
	struct reel_frame own;
	reel_resolver_frame(collector->resolver, tasks, record, reel_record_misc(record) & REEL_MISC_CPUMODE,
			    reel_sample_ip(record), &own);
	return own;
}

static bool leads_with_own_code(const struct reel_profile_options *options, const struct reel_event *event)
{
	return !options->whole_waits && !options->style && reel_event_is_wait(event);
}

/* As in perf, inlined frames do not count, and a stack that has to be unwound is always cut at its outer end. */
static struct reel_stack shorten(const struct reel_profile_options *options, const struct reel_event *event,
				 struct reel_stack stack)
{
	if (!options->keeps_outermost || event->attr.sample_type & PERF_SAMPLE_STACK_USER)
		return reel_stack_innermost(stack, options->max_stack);
	size_t calls = 0;
	for (size_t i = 0; i < stack.count; i++)
		calls += !stack.frames[i].is_inlined;
	size_t inner = reel_stack_innermost(stack, reel_sub_saturating(calls, options->max_stack)).count;
	return (struct reel_stack){ stack.frames + inner, stack.count - inner };
}

static uint32_t number_stack(struct reel_collector *collector)
{
	_Static_assert(sizeof(struct reel_level) == sizeof(uint64_t), "addresses are stored in the room of levels");
	size_t depth = collector->levels.count, words = depth + collector->addresses.count;
	if (!reel_vec_reserve(&collector->levels, words))
		return REEL_LABEL_LIMIT;
	if (words > depth)
		memcpy(collector->levels.items + depth, collector->addresses.items, depth * sizeof(uint64_t));
	uint32_t number = reel_intern_add(&collector->stacks, collector->levels.items, words * sizeof(uint64_t));
	return REEL_MIN(number, REEL_LABEL_LIMIT);
}

/* The number of the sample's stack, or without stacks the label of its code. */
static uint32_t number_place(const struct reel_collecting *collecting, struct reel_collector *collector,
			     const struct reel_tasks *tasks, const struct reel_record *record)
{
	const struct reel_profile_options *options = &collecting->profile->options;
	struct reel_stack stack = { 0 };
	collector->levels.count = collector->addresses.count = 0;
	bool is_wait = leads_with_own_code(options, record->event);
	if (options->style ? collecting->with_stacks && record->event->attr.sample_type & PERF_SAMPLE_CALLCHAIN :
			     collecting->with_stacks || options->inlines || is_wait)
		stack = reel_resolver_stack(collector->resolver, tasks, record);
	size_t skipped = is_wait ? reel_stack_first_own(stack) : 0;
	if (skipped)
		stack = (struct reel_stack){ stack.frames + skipped, stack.count - skipped };
	if (options->max_stack && stack.count > options->max_stack)
		stack = shorten(options, record->event, stack);
	// Own cost belongs to the sample's ip, with which a call chain need not start.
	if (options->style || !stack.count ||
	    (!skipped && stack.frames[0].ip != reel_sample_ip(record) && record->event->layout.ip)) {
		struct reel_frame own = own_frame(collector, tasks, record);
		if (!options->style && stack.count && stack.frames[0].function == own.function)
			stack = (struct reel_stack){ stack.frames + 1,
						     stack.count - 1 }; // The same call, but for the skid.
		if (!add_level(collecting, collector, &own))
			return REEL_LABEL_LIMIT;
	}
	bool skips_unnamed = options->code_filter && options->code_filter->needs_name;
	for (size_t i = 0; i < stack.count && (collecting->with_stacks || !collector->levels.count); i++)
		if ((!skips_unnamed || stack.frames[i].function->is_known || !collector->levels.count) &&
		    !add_level(collecting, collector, &stack.frames[i]))
			return REEL_LABEL_LIMIT;
	if (!collecting->with_stacks)
		return collector->levels.items[0].code;
	return number_stack(collector);
}

/* The sample's text for the keys trace and span; NULL without them. */
static const char *describe(const struct reel_profile_options *options, struct reel_collector *collector,
			    const struct reel_tasks *tasks, const struct reel_record *record)
{
	if (!reel_sort_has(&options->sort, REEL_SORT_TRACE) && !reel_sort_has(&options->sort, REEL_SORT_SPAN))
		return NULL;
	struct reel_span span;
	collector->detail.size = 0;
	if (reel_span_role(record->event) && reel_span_decode(record, &span))
		reel_buffer_add(&collector->detail, span.label.data, span.label.size);
	else if (options->print_payload)
		options->print_payload(options->payload_context, collector->resolver, tasks, record,
				       &collector->detail);
	return reel_buffer_string(&collector->detail);
}

static uint64_t square_in_thousands(uint64_t period)
{
	uint64_t thousands = REEL_MIN(period / 1000, UINT32_MAX / 16);
	return thousands * thousands;
}

static struct reel_error *collect_one(const struct reel_collecting *collecting, struct reel_collector *collector,
				      const struct reel_record *record)
{
	const struct reel_profile_options *options = &collecting->profile->options;
	const struct reel_tasks *tasks = reel_recording_tasks(collecting->query->recording, record);
	bool is_hidden = options->task_filter && !reel_selector_keeps(options->task_filter, record);
	if (options->code_filter) {
		const struct reel_function *function = own_frame(collector, tasks, record).function;
		if (options->code_filter->needs_name && !function->is_known)
			return NULL;
		is_hidden |= !chooses_frames(options) && !reel_code_filter_keeps(options->code_filter, function);
	}
	uint32_t task = 0, place = 0;
	if (!is_hidden) {
		const char *detail = describe(options, collector, tasks, record);
		task = reel_label_task(&collector->labeller,
				       reel_resolver_task(collector->resolver, tasks, record)->comm, detail, record);
		place = number_place(collecting, collector, tasks, record);
		is_hidden = chooses_frames(options) && !has_any_row(collector);
	}
	if (task == REEL_LABEL_LIMIT || place == REEL_LABEL_LIMIT || collector->detail.failed)
		return too_many_rows();
	size_t counters = reel_sample_counter_count(record);
	REEL_TRY_ALLOC(reel_sums_reserve(&collector->sums, counters + 1));
	for (size_t i = 0; i < REEL_MAX(counters, 1); i++) {
		struct reel_counter counter =
			counters ? reel_sample_counter(record, i) :
				   (struct reel_counter){ .event = record->event, .value = reel_sample_period(record) };
		if (counters && !counter.value)
			continue;
		struct reel_cost cost = { 1,
					  options->sums_squares ? square_in_thousands(counter.value) : counter.value };
		if (is_hidden)
			reel_cost_add(&collector->hidden.items[counter.event->kind], cost);
		else
			reel_sums_add(&collector->sums, reel_sum_key(counter.event->kind, task, place), cost);
	}
	return NULL;
}

static bool is_flat(const struct reel_collecting *collecting)
{
	const struct reel_profile_options *options = &collecting->profile->options;
	const unsigned slow_keys =
		1U << REEL_SORT_ADDR | 1U << REEL_SORT_SRCLINE | 1U << REEL_SORT_TRACE | 1U << REEL_SORT_SPAN;
	REEL_EACH(part, &collecting->query->recording->parts)
		REEL_EACH(event, &part->input->meta->events)
			if (leads_with_own_code(options, *event) && (!options->kinds || options->kinds[(*event)->kind]))
				return false;
	return !collecting->has_counters && !collecting->with_stacks && !options->inlines && !options->style &&
	       !options->sums_squares && !options->code_filter && !options->task_filter &&
	       !(options->sort.mask & slow_keys);
}

static struct reel_error *hand_over(struct reel_collecting *collecting, struct reel_collector *collector)
{
	pthread_mutex_lock(&collecting->profile->labels.lock);
	bool merged = reel_sums_merge(&collecting->overflow, &collector->sums);
	pthread_mutex_unlock(&collecting->profile->labels.lock);
	reel_sums_release(&collector->sums);
	return merged ? NULL : reel_error_nomem();
}

struct reel_error *reel_collect(void *context, struct reel_batch *batch)
{
	struct reel_collecting *collecting = context;
	const struct reel_recording *recording = collecting->query->recording;
	struct reel_collector *collector = &collecting->profile->collectors.items[batch->thread];
	collector->labeller.shared = &collecting->profile->labels;
	REEL_TRY_ALLOC(reel_vec_resize(&collector->hidden, recording->kinds.count));
	REEL_TRY_ALLOC(collector->resolver || (collector->resolver = reel_resolver_new(collecting->symbols)));
	if (is_flat(collecting)) {
		REEL_TRY(collect_flat(collector, recording, &batch->records));
	} else {
		REEL_EACH(record, &batch->records)
			REEL_TRY(collect_one(collecting, collector, record));
	}
	if (!collecting->with_stacks &&
	    collector->sums.capacity * sizeof(struct reel_sum) > TABLE_MEMORY / recording->threads)
		REEL_TRY(hand_over(collecting, collector));
	return reel_resolver_check(collector->resolver);
}
