#include "analysis/critical_path/tally.h"

#include "analysis/critical_path/own_frames.h"
#include "analysis/critical_path/waits.h"

/** A longer path loses its shortest steps. */
enum { MOST_STEPS = 20000 };

static uint64_t length_of(struct reel_range range)
{
	return range.end - range.start;
}

static void add_step(struct reel_cause_tally *tally, struct reel_raw_step step)
{
	while (tally->steps.count >= MOST_STEPS) {
		tally->shortest_step = tally->shortest_step * 2 + REEL_US(1);
		size_t kept = 0;
		REEL_EACH(old, &tally->steps)
			if (length_of(old->range) >= tally->shortest_step)
				tally->steps.items[kept++] = *old;
		tally->omitted_steps += tally->steps.count - kept;
		tally->steps.count = kept;
	}
	if (length_of(step.range) < tally->shortest_step)
		tally->omitted_steps++;
	else
		tally->history->failed |= !reel_vec_push(&tally->steps, step);
}

static void add_weight(struct reel_history *history, struct reel_pool *pool, uint32_t stack, uint64_t weight)
{
	union reel_value *sum = reel_table_put(&pool->weights, stack);
	history->failed |= !sum;
	if (sum)
		sum->number = reel_add_saturating(sum->number, weight);
}

/** Gives the stack of most of the samples, if there is one, and else that of any. */
static uint32_t add_samples(struct reel_history *history, struct reel_pool *pool,
			    const struct reel_attribution *finding)
{
	if (finding->thread == REEL_NO_THREAD)
		return REEL_STACK_ROOT;
	const struct reel_thread_history *thread = history->threads.items[finding->thread];
	uint32_t leader = REEL_STACK_ROOT;
	size_t lead = 0;
	for (size_t i = reel_count_before(&thread->samples, time, finding->range.start);
	     i < thread->samples.count && thread->samples.items[i].time < finding->range.end; i++) {
		uint32_t stack = thread->samples.items[i].stack;
		add_weight(history, pool, stack, thread->samples.items[i].weight);
		leader = lead ? leader : stack;
		lead += reel_own_stack(history, stack) == reel_own_stack(history, leader) ? 1 : -1;
	}
	return leader;
}

static struct reel_pool *find_pool(struct reel_cause_tally *tally, const struct reel_attribution *finding)
{
	// A thread that calls exec is another program afterwards.
	const char *comm = reel_history_name(tally->history, finding->thread, finding->range.end - 1);
	const uint64_t key[] = { finding->kind, finding->gap, finding->thread, (uintptr_t)comm,
				 (uintptr_t)finding->object };
	uint32_t number = reel_intern_add(&tally->pool_keys, key, sizeof key);
	if (number == REEL_INTERN_NONE || (number >= tally->pools.count && !reel_vec_resize(&tally->pools, number + 1)))
		return NULL;
	tally->pools.items[number].comm = comm;
	return &tally->pools.items[number];
}

void reel_tally_finding(struct reel_cause_tally *tally, const struct reel_hop *outer, struct reel_attribution finding)
{
	struct reel_history *history = tally->history;
	if (finding.range.end <= finding.range.start)
		return;
	struct reel_pool *pool = find_pool(tally, &finding);
	history->failed |= !pool;
	if (!pool)
		return;
	uint32_t depth = outer ? outer->depth + 1 : 0;
	pool->ns += length_of(finding.range);
	if (finding.kind == REEL_CAUSE_RUNNING || finding.kind == REEL_CAUSE_CPU_WAIT)
		finding.stack = add_samples(history, pool, &finding);
	else
		add_weight(history, pool, finding.stack, length_of(finding.range));
	add_step(tally,
		 (struct reel_raw_step){ finding.range, depth, finding.thread, finding.stack, finding.kind, "",
					 finding.kind == REEL_CAUSE_CPU_WAIT ? finding.cpu : REEL_NO_ID, REEL_NO_ID });
	if (length_of(finding.range) <= length_of(pool->longest.range))
		return;
	pool->longest = finding;
	if (!reel_vec_resize(&pool->chain, depth)) {
		history->failed = true;
		return;
	}
	for (const struct reel_hop *hop = outer; hop; hop = hop->outer)
		pool->chain.items[hop->depth] = *hop;
}

void reel_tally_hop(struct reel_cause_tally *tally, const struct reel_hop *hop, struct reel_range range, uint32_t waker)
{
	const struct reel_thread_history *thread = tally->history->threads.items[hop->thread];
	const char *waits_for =
		hop->wait->state == REEL_SCHED_RUNNABLE ? "cpu" : reel_wait_object_name(thread, hop->wait);
	bool ends_here = waker != REEL_NO_THREAD && range.end == hop->wait->end;
	uint32_t waker_tid = ends_here ? tally->history->threads.items[waker]->tid : REEL_NO_ID;
	if (range.end > range.start)
		add_step(tally, (struct reel_raw_step){ range, hop->depth, hop->thread, hop->wait->stack,
							REEL_STEP_BLOCKED, waits_for, REEL_NO_ID, waker_tid });
}

struct reel_named_stack reel_tally_stack(struct reel_cause_tally *tally, uint32_t stack)
{
	struct reel_history *history = tally->history;
	size_t count = 0;
	for (uint32_t at = stack; at != REEL_STACK_ROOT; at = reel_stack_parent(history, at))
		count++;
	struct reel_named_frame *frames = reel_table_get(&tally->named, stack);
	if (frames || !count)
		return (struct reel_named_stack){ frames, count };
	union reel_value *slot = reel_table_put(&tally->named, stack);
	frames = slot ? reel_explanation_array(tally->explanation, count, sizeof *frames) : NULL;
	history->failed |= !frames;
	if (!frames)
		return (struct reel_named_stack){ 0 };
	slot->pointer = frames;
	uint32_t own = reel_own_stack(history, stack);
	for (size_t i = 0; i < count; i++, stack = reel_stack_parent(history, stack)) {
		const struct reel_function *function = reel_stack_function(history, stack);
		// As in memcpy@@GLIBC_2.14, and memcpy@GLIBC_2.2.5 for an older version.
		const char *version = strstr(function->name, "@@") ?: strstr(function->name, "@GLIBC_");
		frames[i].name = reel_explanation_text(
			tally->explanation,
			version ? reel_history_text(history, function->name, version - function->name) :
				  function->name);
		frames[i].is_own = own != REEL_STACK_ROOT && function == reel_stack_function(history, own);
		own = frames[i].is_own ? reel_stack_parent(history, own) : own;
	}
	return (struct reel_named_stack){ frames, count };
}

struct reel_party reel_tally_party(struct reel_cause_tally *tally, uint32_t thread, uint64_t time, uint32_t stack)
{
	const struct reel_thread_history *known =
		thread == REEL_NO_THREAD ? NULL : tally->history->threads.items[thread];
	return (struct reel_party){ known ? known->pid : REEL_NO_ID, known ? known->tid : REEL_NO_ID,
				    reel_explanation_text(tally->explanation,
							  reel_history_name(tally->history, thread, time)),
				    reel_tally_stack(tally, stack) };
}

static int compare_steps(const void *left, const void *right)
{
	const struct reel_raw_step *a = left, *b = right;
	return a->range.start != b->range.start ? REEL_COMPARE(a->range.start, b->range.start) :
						  REEL_COMPARE(a->depth, b->depth);
}

void reel_tally_take_path(struct reel_cause_tally *tally, struct reel_explained_case *item)
{
	reel_vec_sort(&tally->steps, compare_steps);
	item->omitted_steps = tally->omitted_steps;
	REEL_EACH(raw, &tally->steps) {
		struct reel_path_step step = { raw->range.start,
					       length_of(raw->range),
					       raw->depth,
					       raw->kind,
					       reel_tally_party(tally, raw->thread, raw->range.end - 1, raw->stack),
					       raw->waits_for,
					       raw->cpu,
					       raw->waker_tid };
		tally->history->failed |= !reel_vec_push(&item->steps, step);
	}
}

void reel_tally_clear(struct reel_cause_tally *tally)
{
	REEL_EACH(pool, &tally->pools) {
		reel_table_release(&pool->weights);
		reel_vec_release(&pool->chain);
	}
	reel_vec_release(&tally->pools);
	reel_vec_release(&tally->steps);
	reel_intern_release(&tally->pool_keys);
	*tally = (struct reel_cause_tally){ tally->history, tally->explanation, .named = tally->named };
}

void reel_cause_tally_release(struct reel_cause_tally *tally)
{
	reel_tally_clear(tally);
	reel_table_release(&tally->named);
}
