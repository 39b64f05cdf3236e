#include "analysis/collector.h"

#include "format/counters.h"

/* All collectors' tables together stay below this, unless they hold stacks. */
#define TABLE_MEMORY REEL_MIB(192)

void reel_collector_release(struct reel_collector *collector)
{
	reel_resolver_free(collector->resolver);
	reel_labeller_release(&collector->labeller);
	reel_sums_release(&collector->sums);
	reel_intern_release(&collector->stacks);
	reel_vec_release(&collector->levels);
}

static struct reel_error *too_many_rows(void)
{
	return reel_error_new(REEL_ERR_LIMIT,
			      "out of memory, or more than 16 million distinct tasks, places or stacks; "
			      "use fewer --sort keys, or select less of the recording");
}

/* The table of a large profile is far bigger than the cache, so slots are asked for well before they are used. */
static struct reel_error *collect_flat(struct reel_collector *collector, const struct reel_recording *recording,
				       const struct reel_records *records)
{
	enum { GROUP = 64 };
	const unsigned id_keys = 1U << REEL_SORT_PID | 1U << REEL_SORT_TID | 1U << REEL_SORT_CPU;
	const bool by_ids = collector->labeller.shared->sort.mask & id_keys;
	const char *last_comm = "";
	uint32_t task = REEL_LABEL_LIMIT;
	for (size_t first = 0; first < records->count; first += GROUP) {
		const struct reel_record *group = records->items + first;
		size_t count = REEL_MIN(records->count - first, GROUP);
		uint64_t keys[GROUP];
		REEL_TRY_ALLOC(reel_sums_reserve(&collector->sums, GROUP));
		struct reel_sums sums = collector->sums;
		for (size_t i = 0; i < count; i++) {
			const char *comm;
			const struct reel_function *function = reel_resolver_function(
				collector->resolver, reel_recording_tasks(recording, &group[i]), &group[i], &comm);
			if (comm != last_comm || by_ids)
				task = reel_label_task(&collector->labeller, last_comm = comm, &group[i]);
			uint32_t code = reel_label_function(&collector->labeller, function);
			if (REEL_UNLIKELY(task == REEL_LABEL_LIMIT || code == REEL_LABEL_LIMIT))
				return too_many_rows();
			keys[i] = reel_sum_key(group[i].event->kind, task, code);
			const char *slot = (const char *)&sums.slots[reel_sums_home(&sums, keys[i])];
			__builtin_prefetch(slot, 1);
			__builtin_prefetch(slot + 2 * sizeof(struct reel_sum) - 1, 1);
		}
		for (size_t i = 0; i < count; i++)
			reel_sums_add(&sums, keys[i], (struct reel_cost){ 1, reel_sample_period(&group[i]) });
		collector->sums = sums;
	}
	return NULL;
}

static bool add_level(const struct reel_collecting *collecting, struct reel_collector *collector,
		      const struct reel_frame *frame)
{
	struct reel_level level = {
		.code = reel_label_code(&collector->labeller, frame, false),
		.frame = collecting->profile->options.trees ? reel_label_code(&collector->labeller, frame, true) : 0,
	};
	return level.code != REEL_LABEL_LIMIT && level.frame != REEL_LABEL_LIMIT &&
	       reel_vec_push(&collector->levels, level);
}

/* The number of the sample's stack, or without stacks the label of its code. */
static uint32_t number_place(const struct reel_collecting *collecting, struct reel_collector *collector,
			     const struct reel_tasks *tasks, const struct reel_record *record)
{
	struct reel_stack stack = { 0 };
	uint64_t ip = reel_sample_ip(record);
	collector->levels.count = 0;
	if (collecting->with_stacks || collecting->profile->options.inlines)
		stack = reel_resolver_stack(collector->resolver, tasks, record);
	// Own cost belongs to the sample's ip, with which a call chain need not start.
	if (!stack.count || (stack.frames[0].ip != ip && record->event->layout.ip)) {
		struct reel_frame own;
		reel_resolver_frame(collector->resolver, tasks, record, reel_record_misc(record) & REEL_MISC_CPUMODE,
				    ip, &own);
		if (stack.count && stack.frames[0].function == own.function)
			stack = (struct reel_stack){ stack.frames + 1,
						     stack.count - 1 }; // The same call, but for the skid.
		if (!add_level(collecting, collector, &own))
			return REEL_LABEL_LIMIT;
	}
	for (size_t i = 0; i < stack.count && (collecting->with_stacks || !collector->levels.count); i++)
		if (!add_level(collecting, collector, &stack.frames[i]))
			return REEL_LABEL_LIMIT;
	if (!collecting->with_stacks)
		return collector->levels.items[0].code;
	uint32_t number = reel_intern_add(&collector->stacks, collector->levels.items,
					  collector->levels.count * sizeof(struct reel_level));
	return REEL_MIN(number, REEL_LABEL_LIMIT);
}

static struct reel_error *collect_one(const struct reel_collecting *collecting, struct reel_collector *collector,
				      const struct reel_record *record)
{
	const struct reel_tasks *tasks = reel_recording_tasks(collecting->query->recording, record);
	uint32_t task = reel_label_task(&collector->labeller,
					reel_resolver_task(collector->resolver, tasks, record)->comm, record);
	uint32_t place = number_place(collecting, collector, tasks, record);
	if (task == REEL_LABEL_LIMIT || place == REEL_LABEL_LIMIT)
		return too_many_rows();
	size_t counters = reel_sample_counter_count(record);
	REEL_TRY_ALLOC(reel_sums_reserve(&collector->sums, counters + 1));
	if (!counters)
		reel_sums_add(&collector->sums, reel_sum_key(record->event->kind, task, place),
			      (struct reel_cost){ 1, reel_sample_period(record) });
	for (size_t i = 0; i < counters; i++) {
		struct reel_counter counter = reel_sample_counter(record, i);
		if (counter.value)
			reel_sums_add(&collector->sums, reel_sum_key(counter.event->kind, task, place),
				      (struct reel_cost){ 1, counter.value });
	}
	return NULL;
}

static bool is_flat(const struct reel_collecting *collecting)
{
	const struct reel_profile_options *options = &collecting->profile->options;
	REEL_EACH(event, &collecting->query->recording->kinds)
		if ((*event)->attr.sample_type & PERF_SAMPLE_READ)
			return false;
	return !collecting->with_stacks && !options->inlines && !reel_sort_has(&options->sort, REEL_SORT_ADDR) &&
	       !reel_sort_has(&options->sort, REEL_SORT_SRCLINE);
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
