#include "analysis/critical_path/find_threads.h"

#include "analysis/critical_path/waits.h"
#include "base/ranges.h"
#include "format/task_records.h"

enum { MOST_STUCK = 256 };

static struct reel_target life_of(const struct reel_thread_history *thread, struct reel_range range, const char *name)
{
	return (struct reel_target){ .item = { .span = name,
					       .party = { thread->pid, thread->tid },
					       .start = range.start,
					       .duration = range.end - range.start },
				     .is_life = true };
}

struct reel_error *reel_find_tids(struct reel_history *history, struct reel_range range, const char *list,
				  struct reel_targets *targets)
{
	REEL_LOCAL(reel_ranges) tids = { 0 };
	REEL_TRY(reel_ranges_parse(&tids, list, INT32_MAX));
	REEL_EACH(thread, &history->threads)
		if ((*thread)->tid && reel_ranges_has(&tids, (*thread)->tid) &&
		    (!(*thread)->died || (*thread)->died > range.start))
			REEL_TRY_ALLOC(reel_vec_push(targets, life_of(*thread, range, "thread")));
	return NULL;
}

struct rating {
	uint64_t stalled, working, waiting; // Held up; on a CPU; sleeping, or waiting for a peer or a child.
	uint32_t thread;
	bool is_main, is_stuck;
};

/** Running and being held up count alike. A sleep or a read may be idleness, so those come after all else. */
static int compare_ratings(const void *left, const void *right)
{
	const struct rating *a = left, *b = right;
	if (a->stalled + a->working != b->stalled + b->working)
		return REEL_COMPARE(b->stalled + b->working, a->stalled + a->working);
	if (!a->waiting != !b->waiting)
		return a->waiting ? -1 : 1;
	return a->is_main != b->is_main ? REEL_COMPARE(b->is_main, a->is_main) : REEL_COMPARE(a->thread, b->thread);
}

static struct rating rate(struct reel_history *history, uint32_t number, struct reel_range range)
{
	const struct reel_thread_history *thread = reel_waits_prepare(history, number);
	struct rating rating = { .thread = number, .is_main = thread->pid == thread->tid };
	REEL_EACH(at, &thread->intervals) {
		uint64_t ns = at->is_birth ? 0 : reel_overlap_of(at->start, at->end, range);
		if (at->state != REEL_SCHED_BLOCKED)
			rating.working += ns;
		else if (reel_wait_kind_is_stall(at->wait_kind))
			rating.stalled += ns;
		else if (at->wait_kind != REEL_WAIT_WORK)
			rating.waiting += ns;
		rating.is_stuck = at->is_open && at->state == REEL_SCHED_BLOCKED && at->wait_kind != REEL_WAIT_WORK;
	}
	uint64_t length = range.end - range.start;
	// A thread that is held up is what the user asks about, sooner than one that is as busy.
	rating.stalled += rating.stalled >= length / 2 ? length : 0;
	if (rating.stalled + rating.working < length / 20)
		rating.stalled = rating.working = 0;
	rating.waiting = rating.waiting < length / 2 ? 0 : rating.waiting;
	return rating;
}

struct reel_error *reel_find_busy_threads(struct reel_history *history, struct reel_range range, size_t worst,
					  struct reel_targets *targets)
{
	REEL_LOCAL_VEC(struct rating) ratings = { 0 };
	for (uint32_t i = 1; i < history->threads.count; i++)
		if (history->threads.items[i]->is_recorded)
			REEL_TRY_ALLOC(reel_vec_push(&ratings, rate(history, i, range)));
	reel_vec_sort(&ratings, compare_ratings);
	REEL_EACH(rating, &ratings) {
		size_t place = rating - ratings.items;
		struct reel_target target = life_of(history->threads.items[rating->thread], range, "thread");
		if (place && (place >= worst || !(rating->stalled + rating->working + rating->waiting)))
			target.role = REEL_TARGET_SPARE;
		if (target.role == REEL_TARGET_CASE || (rating->is_stuck && targets->count < worst + MOST_STUCK))
			REEL_TRY_ALLOC(reel_vec_push(targets, target));
	}
	return NULL;
}

struct first_exec {
	uint32_t pid;
	uint64_t time;
};

static struct reel_error *see_execs(void *context, struct reel_batch *batch)
{
	struct first_exec *first = context;
	struct reel_comm_record comm;
	REEL_EACH(record, &batch->records)
		if (!first->time && record->type == REEL_RECORD_COMM && reel_comm_decode(record, &comm) &&
		    comm.misc & REEL_MISC_COMM_EXEC)
			*first = (struct first_exec){ comm.pid, record->key.time };
	return NULL;
}

struct reel_error *reel_find_command(struct reel_history *history, struct reel_range range,
				     struct reel_targets *targets)
{
	struct first_exec first = { 0 };
	REEL_LOCAL_VEC(bool) no_kinds = { 0 };
	REEL_TRY_ALLOC(reel_vec_resize(&no_kinds, history->recording->kinds.count));
	struct reel_pass pass = { REEL_ORDER_TIME, .kinds = no_kinds.items, .phase = "finding the command" };
	reel_pass_add(&pass, (struct reel_stage){ see_execs, &first, true });
	REEL_TRY(reel_recording_run(history->recording, &pass));
	if (!first.time || first.time >= range.end)
		return NULL;
	range.start = REEL_MAX(range.start, first.time);
	// The process lives on if its main thread ends alone, so the thread that ends last is the one to walk back
	// from.
	const struct reel_thread_history *last = NULL;
	REEL_EACH(slot, &history->threads) {
		const struct reel_thread_history *thread = *slot;
		if (thread->pid == first.pid && thread->tid == first.pid)
			last = thread;
	}
	const struct reel_thread_history *main_thread = last;
	REEL_EACH(slot, &history->threads)
		if (last && last->died && (*slot)->pid == first.pid &&
		    (*slot)->died > REEL_MAX(last->died, main_thread->died + REEL_MS(20)))
			last = *slot;
	if (!last)
		return NULL;
	struct reel_target target = life_of(last, range, "command");
	if (last != main_thread) {
		target.is_life = false;
		target.item.true_start = range.start;
		target.item.duration = reel_sub_saturating(REEL_MIN(last->died, range.end), range.start);
	}
	REEL_TRY_ALLOC(reel_vec_push(targets, target));
	return NULL;
}
