#include "analysis/critical_path/causes.h"

#include "analysis/critical_path/own_frames.h"
#include "analysis/critical_path/waits.h"
#include "analysis/own_code.h"

enum { MOST_CAUSES_A_POOL = 12 };

/** A stack of a pool, with its nanoseconds. */
struct share {
	uint32_t stack;
	uint64_t ns;
	struct reel_numbers own; // Owned. The stacks from its outermost own frame to its innermost.
};

struct shares {
	struct share *items; // Owned; a vector as in base/vec.h. Those with a common own prefix lie together.
	size_t count, capacity;
};

/** The shares under one own stack. */
struct branch {
	size_t first, end, depth;
	uint64_t ns;
};

static void shares_release(struct shares *shares)
{
	REEL_EACH(share, shares)
		reel_numbers_release(&share->own);
	reel_vec_release(shares);
}

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;
	for (size_t i = 0; i < REEL_MIN(a->own.count, b->own.count); i++)
		if (a->own.items[i] != b->own.items[i])
			return REEL_COMPARE(a->own.items[i], b->own.items[i]);
	return a->own.count != b->own.count ? REEL_COMPARE(a->own.count, b->own.count) :
					      REEL_COMPARE(a->stack, b->stack);
}

static int compare_stacks(const void *left, const void *right)
{
	return REEL_COMPARE(((const struct share *)left)->stack, ((const struct share *)right)->stack);
}

static bool has_script(struct reel_history *history, uint32_t stack)
{
	uint32_t own = reel_own_stack(history, stack);
	return own != REEL_STACK_ROOT && reel_function_is_scripted(reel_stack_function(history, own));
}

/** A running interpreter's frames cannot always be read. If enough samples have them, those stand for all. */
static uint64_t prefer_scripts(struct reel_history *history, struct shares *shares, uint64_t total)
{
	uint64_t scripted = 0;
	REEL_EACH(share, shares)
		scripted = reel_add_saturating(scripted, has_script(history, share->stack) ? share->ns : 0);
	if (!scripted || scripted < total / 10)
		return total;
	REEL_EACH(share, shares)
		share->ns = has_script(history, share->stack) ? share->ns : 0;
	return scripted;
}

/** Shares the pool's time out by weight, so that nothing is lost to rounding. */
static bool find_shares(struct reel_history *history, const struct reel_pool *pool, struct shares *shares)
{
	uint64_t total = 0, seen = 0, given = 0;
	REEL_EACH_ENTRY(slot, &pool->weights) {
		total = reel_add_saturating(total, slot->value.number);
		if (!reel_vec_push(shares, (struct share){ (uint32_t)slot->key, .ns = slot->value.number }))
			return false;
	}
	if (!shares->count)
		return reel_vec_push(shares, (struct share){ .ns = pool->ns });
	if (pool->longest.kind == REEL_CAUSE_RUNNING || pool->longest.kind == REEL_CAUSE_CPU_WAIT)
		total = prefer_scripts(history, shares, total);
	reel_vec_sort(shares, compare_stacks); // The table's order differs between runs.
	REEL_EACH(share, shares) {
		seen = reel_add_saturating(seen, share->ns);
		uint64_t due = total == pool->ns ? seen : (uint64_t)((double)seen / (double)total * (double)pool->ns);
		due = seen == total ? pool->ns : REEL_MIN(due, pool->ns);
		share->ns = due - given;
		given = due;
		size_t depth = 0;
		uint32_t own = reel_own_stack(history, share->stack);
		for (uint32_t at = own; at != REEL_STACK_ROOT; at = reel_stack_parent(history, at))
			depth++;
		if (!reel_vec_resize(&share->own, depth))
			return false;
		for (; depth--; own = reel_stack_parent(history, own))
			share->own.items[depth] = own;
	}
	reel_vec_sort(shares, compare_shares);
	return true;
}

/** The largest branch one frame further in, and in *second the size of the next. */
static struct branch largest_callee(const struct shares *shares, struct branch caller, uint64_t *second)
{
	struct branch best = { 0 };
	*second = 0;
	for (size_t i = caller.first; i < caller.end;) {
		const struct reel_numbers *own = &shares->items[i].own;
		if (own->count <= caller.depth) {
			i++;
			continue;
		}
		struct branch callee = { i, i, caller.depth + 1, 0 };
		for (; i < caller.end && shares->items[i].own.items[caller.depth] == own->items[caller.depth]; i++)
			callee.ns += shares->items[i].ns;
		callee.end = i;
		*second = REEL_MAX(*second, REEL_MIN(callee.ns, best.ns));
		best = callee.ns > best.ns ? callee : best;
	}
	return best;
}

/** Goes inward while a callee has at least `least`. With `stays_with_caller`, not into a mere helper of a busy caller.
 */
static struct branch descend(const struct shares *shares, struct branch branch, uint64_t least, bool stays_with_caller)
{
	for (;;) {
		uint64_t second;
		struct branch callee = largest_callee(shares, branch, &second);
		bool is_helper = callee.ns < branch.ns / 4 * 3 && second < branch.ns / 7;
		if (!callee.ns || callee.ns < least || (stays_with_caller && is_helper))
			return branch;
		branch = callee;
	}
}

static uint32_t own_stack_of(const struct shares *shares, struct branch branch)
{
	return branch.depth ? shares->items[branch.first].own.items[branch.depth - 1] : REEL_STACK_ROOT;
}

/** A whole stack for the branch: its largest, cut back to the branch's frame unless that is where most of it ends. */
static uint32_t whole_stack_of(struct reel_history *history, const struct shares *shares, struct branch branch)
{
	const struct share *largest = NULL, *largest_here = NULL;
	uint64_t here = 0;
	for (const struct share *share = &shares->items[branch.first]; share < &shares->items[branch.end]; share++) {
		if (!largest || share->ns > largest->ns)
			largest = share;
		if (share->own.count != branch.depth)
			continue;
		here += share->ns;
		if (!largest_here || share->ns > largest_here->ns)
			largest_here = share;
	}
	if (largest_here && here >= branch.ns / 2)
		return largest_here->stack;
	uint32_t stack = largest && branch.depth ? largest->stack : REEL_STACK_ROOT, own = own_stack_of(shares, branch);
	while (stack != REEL_STACK_ROOT && reel_stack_function(history, stack) != reel_stack_function(history, own))
		stack = reel_stack_parent(history, stack);
	return stack;
}

static void take_chain(struct reel_cause_tally *tally, const struct reel_pool *pool, struct reel_cause *cause)
{
	struct reel_link *links = reel_explanation_array(tally->explanation, pool->chain.count, sizeof *links);
	if (!links)
		return;
	REEL_EACH(hop, &pool->chain) {
		const struct reel_thread_history *thread = tally->history->threads.items[hop->thread];
		bool is_queued = hop->wait->state == REEL_SCHED_RUNNABLE;
		const struct reel_wait_sighting *note =
			is_queued ? NULL : reel_wait_note(thread, hop->wait, hop->wait->end);
		links[hop->depth] = (struct reel_link){
			reel_tally_party(tally, hop->thread, hop->wait->end, hop->wait->stack),
			is_queued ? "cpu" : reel_wait_object_name(thread, hop->wait),
			reel_explanation_text(tally->explanation, note ? note->path : ""),
			hop->wait->wait_kind == REEL_WAIT_LOCK && !hop->wait->is_borrowed,
			hop->reaches_back,
		};
	}
	cause->chain = links;
	// A wait that the walk could not follow is the cause itself, and no link to it.
	const struct reel_hop *last = pool->chain.count ? reel_vec_last(&pool->chain) : NULL;
	bool ends_in_cause = last && cause->kind == REEL_CAUSE_UNKNOWN && last->thread == pool->longest.thread &&
			     last->wait->state == REEL_SCHED_BLOCKED;
	cause->chain_length = pool->chain.count - ends_in_cause;
}

/** The first cause gets at least `least`, which the pool has. */
static bool split_pool(struct reel_cause_tally *tally, const struct reel_pool *pool, uint64_t least,
		       struct reel_explained_case *item)
{
	REEL_LOCAL(shares) shares = { 0 };
	if (!find_shares(tally->history, pool, &shares))
		return false;
	const struct reel_attribution *finding = &pool->longest;
	struct reel_cause cause = { .kind = finding->kind,
				    .gap = finding->gap,
				    .object = reel_explanation_text(tally->explanation, finding->object),
				    .path = reel_explanation_text(tally->explanation, finding->path),
				    .device_number = finding->device_number,
				    .cycle_start = finding->cycle_start,
				    .longest = finding->range };
	take_chain(tally, pool, &cause);
	struct branch rest = { 0, shares.count, 0, pool->ns };
	if (!item->causes.count) {
		item->main = (struct reel_main_cause){
			pool->ns,
			reel_tally_stack(tally,
					 own_stack_of(&shares, descend(&shares, rest, pool->ns / 10 * 7, false))),
			reel_tally_stack(tally,
					 own_stack_of(&shares, descend(&shares, rest, pool->ns / 10 * 4, false))),
		};
	}
	for (size_t count = 1; rest.ns; count++, least = 0) {
		struct branch branch = descend(
			&shares, rest, count < MOST_CAUSES_A_POOL ? REEL_MAX(least, rest.ns / 4) : rest.ns, true);
		cause.ns = branch.ns;
		cause.party = reel_tally_party(tally, finding->thread, finding->range.end - 1,
					       whole_stack_of(tally->history, &shares, branch));
		if (!reel_vec_push(&item->causes, cause))
			return false;
		for (size_t i = branch.first; i < branch.end; i++)
			shares.items[i].ns = 0;
		rest.ns -= branch.ns;
	}
	return true;
}

static int compare_pools(const void *left, const void *right)
{
	const struct reel_pool *a = left, *b = right;
	return a->ns != b->ns ? REEL_COMPARE(b->ns, a->ns) :
				REEL_COMPARE(a->longest.range.start, b->longest.range.start);
}

static int compare_causes(const void *left, const void *right)
{
	const struct reel_cause *a = left, *b = right;
	if (a->ns != b->ns)
		return REEL_COMPARE(b->ns, a->ns);
	return REEL_COMPARE(a->rank, b->rank);
}

void reel_causes_take(struct reel_cause_tally *tally, struct reel_explained_case *item)
{
	reel_vec_sort(&tally->pools, compare_pools);
	for (size_t i = 0; i < tally->pools.count; i++) {
		// Time that is spread over many functions must not let a smaller pool's cause come first.
		uint64_t least = !i && tally->pools.count > 1 ? tally->pools.items[1].ns : 0;
		tally->history->failed |= !split_pool(tally, &tally->pools.items[i], least, item);
	}
	REEL_EACH(cause, &item->causes) {
		cause->rank = (uint32_t)(cause - item->causes.items);
		item->is_deadlock |= cause->kind == REEL_CAUSE_DEADLOCK;
	}
	reel_vec_sort(&item->causes, compare_causes);
}
