#include "analysis/critical_path/find_stalls.h"

#include "analysis/critical_path/waits.h"

#define SHORTEST_STALL REEL_MS(1)
/** Every wait of this length is classified, as it may be a timed piece of a longer one. The next follows within the
 * gap. */
#define SHORTEST_PIECE REEL_MS(20)
#define PIECE_GAP REEL_MS(10)
/** This many more waits for a lock that never end are looked at, as one may be a deadlock. */
enum { MOST_STUCK = 64 };

struct watched {
	struct reel_sched_thread thread;
	uint64_t blocked_at, woken_at; // Of the wait that it is returning from; or 0.
	bool is_left_out;	       // By the selectors.
	bool was_assumed, was_timed;
	struct reel_range pieces; // Of a wait for a lock that has timed out so far.
	struct reel_record leave; // Its last switch, if that has a stack. The bytes are in `copy`.
	struct reel_buffer copy;
};

struct finder {
	struct reel_history *history;
	const struct reel_query *query;
	bool has_stacks;
	size_t limit;
	uint64_t bar; // No shorter wait can be kept.
	struct reel_targets stalls, waits, stuck;
};

static void finder_release(struct finder *finder)
{
	reel_targets_release(&finder->stalls);
	reel_targets_release(&finder->waits);
	reel_targets_release(&finder->stuck);
}

static void release_thread(struct reel_sched_thread *thread)
{
	reel_buffer_release(&((struct watched *)thread)->copy);
}

static enum reel_wait_kind kind_of(struct finder *finder, const struct watched *watched, struct reel_range blocked,
				   bool is_open)
{
	struct reel_history *history = finder->history;
	struct reel_interval wait = { blocked.start, blocked.end, .letter = watched->thread.letter,
				      .is_open = is_open };
	if (watched->leave.data)
		wait.stack = reel_history_stack(history, &watched->leave);
	uint32_t number = reel_history_thread(history, watched->thread.pid, watched->thread.tid);
	if (number != REEL_NO_THREAD)
		reel_wait_describe(history, history->threads.items[number], &wait);
	return wait.wait_kind;
}

/** Gives the start of the whole wait, whose earlier pieces are no candidates any more. */
static uint64_t join_piece(struct finder *finder, struct watched *watched, struct reel_range piece)
{
	if (watched->pieces.end && piece.start - watched->pieces.end < PIECE_GAP) {
		piece.start = watched->pieces.start;
		size_t kept = 0;
		REEL_EACH(old, &finder->stalls)
			if (old->item.party.tid != watched->thread.tid || old->item.true_start != piece.start)
				finder->stalls.items[kept++] = *old;
		finder->stalls.count = kept;
	}
	watched->pieces = watched->was_timed ? piece : (struct reel_range){ 0 };
	return piece.start;
}

/** The thread was blocked until `woken`, and runnable from then until `end`. */
static bool offer(struct finder *finder, struct watched *watched, uint64_t start, uint64_t woken, uint64_t end,
		  bool is_open)
{
	const struct reel_sched_thread *thread = &watched->thread;
	struct reel_range range = finder->query->range;
	if (!thread->is_recorded || !thread->tid || watched->is_left_out || end <= range.start || start >= range.end)
		return true;
	enum reel_wait_kind kind = woken > start ?
					   kind_of(finder, watched, (struct reel_range){ start, woken }, is_open) :
					   REEL_WAIT_UNKNOWN;
	if (kind == REEL_WAIT_LOCK)
		start = join_piece(finder, watched, (struct reel_range){ start, end });
	// Without stacks, a wait for work can still be told by lasting from the recording's start or to its end.
	bool may_be_stall = kind == REEL_WAIT_UNKNOWN && !finder->has_stacks && !is_open && !watched->was_assumed;
	bool is_stall = reel_wait_kind_is_stall(kind) || may_be_stall;
	struct reel_target target = { .item = { .span = "wait",
						.party = { thread->pid, thread->tid },
						.open_end = is_open || end > range.end },
				      .is_wait = true };
	struct reel_explained_case *item = &target.item;
	for (int round = 0; round < 2; round++) {
		item->true_start = round && !is_stall ? woken : start;
		item->start = REEL_MAX(item->true_start, range.start);
		item->duration = reel_sub_saturating(REEL_MIN(end, range.end), item->start);
		item->open_start =
			item->start > item->true_start || (watched->was_assumed && item->true_start == start);
		item->span = round && !(may_be_stall && woken > start) ? "stall" : "wait";
		if (round ? item->duration >= SHORTEST_STALL &&
				    !reel_targets_offer(&finder->stalls, finder->limit, &target) :
			    item->duration && !reel_targets_offer(&finder->waits, finder->limit, &target))
			return false;
	}
	if (is_open && (kind == REEL_WAIT_LOCK || kind == REEL_WAIT_CHILD || kind == REEL_WAIT_PEER)) {
		target.item.true_start = start;
		target.item.start = REEL_MAX(start, range.start);
		target.item.duration = REEL_MIN(end, range.end) - target.item.start;
		target.item.open_start = watched->was_assumed;
		if (!reel_targets_offer(&finder->stuck, MOST_STUCK, &target))
			return false;
	}
	uint64_t stalls_bar = REEL_MAX(reel_targets_bar(&finder->stalls, finder->limit), SHORTEST_STALL);
	finder->bar = finder->stalls.count ? stalls_bar :
					     REEL_MIN(stalls_bar, reel_targets_bar(&finder->waits, finder->limit));
	finder->bar = REEL_MIN(finder->bar, SHORTEST_PIECE);
	return true;
}

static bool end_wait(struct finder *finder, struct watched *watched, uint64_t end, bool is_open)
{
	const struct reel_sched_thread *thread = &watched->thread;
	bool is_blocked = thread->state == REEL_SCHED_BLOCKED;
	if (!is_blocked && thread->state != REEL_SCHED_RUNNABLE)
		return true;
	bool was_blocked = !is_blocked && watched->woken_at == thread->since;
	uint64_t start = was_blocked ? watched->blocked_at : thread->since;
	if (REEL_LIKELY(end - start < finder->bar && !is_open) || end <= start)
		return true;
	if (reel_history_known_until(finder->history, &(struct reel_sched_thread){ .since = start }, end) < end)
		return true;
	watched->was_assumed = was_blocked ? watched->was_assumed : thread->is_assumed;
	return offer(finder, watched, start, is_blocked ? end : thread->since, end, is_open);
}

static struct reel_error *on_change(void *context, const struct reel_sched_change *change)
{
	struct finder *finder = context;
	struct watched *watched = (struct watched *)change->thread;
	if (change->event == REEL_SCHED_ARRIVE) {
		REEL_TRY_ALLOC(end_wait(finder, watched, change->time, false));
	} else if (change->event == REEL_SCHED_WAKE && watched->thread.state == REEL_SCHED_BLOCKED) {
		watched->blocked_at = watched->thread.since;
		watched->woken_at = change->time;
		watched->was_timed = reel_waker_may_be_timer(change->waker.kind);
		watched->was_assumed = watched->thread.is_assumed;
	} else if (change->event == REEL_SCHED_LEAVE) {
		watched->leave.data = NULL;
		if (!finder->has_stacks || change->state != REEL_SCHED_BLOCKED ||
		    !reel_record_has_stack(change->record))
			return NULL;
		watched->copy.size = 0;
		reel_buffer_add(&watched->copy, change->record->data, change->record->size);
		REEL_TRY(reel_buffer_check(&watched->copy));
		watched->leave = *change->record;
		watched->leave.data = watched->copy.data;
	}
	return NULL;
}

static struct reel_error *on_selected_change(void *context, const struct reel_sched_change *change)
{
	const struct finder *finder = context;
	struct watched *watched = (struct watched *)change->thread;
	bool is_own = change->event == REEL_SCHED_LEAVE || change->event == REEL_SCHED_FOUND;
	if (is_own && change->record)
		watched->is_left_out = !reel_selector_keeps(finder->query->selector, change->record);
	else if (!watched->thread.since || watched->thread.is_assumed)
		watched->is_left_out |= change->event != REEL_SCHED_FOUND && !watched->thread.letter;
	return on_change(context, change);
}

static bool has_wait_stacks(const struct reel_history_reader *reader)
{
	const struct reel_sched_input *input = &reader->inputs.items[0];
	REEL_EACH(event, &input->meta->events)
		if (reel_event_has_wait_stacks(*event) ||
		    (reel_sched_use_of(&input->source, *event) == REEL_SCHED_SWITCHES &&
		     (*event)->attr.sample_type & PERF_SAMPLE_CALLCHAIN))
			return true;
	return false;
}

static bool add_all(struct reel_targets *targets, const struct reel_targets *more, size_t cases)
{
	REEL_EACH(target, more) {
		struct reel_target copy = *target;
		copy.role = (size_t)(target - more->items) < cases ? REEL_TARGET_CASE : REEL_TARGET_SPARE;
		if (!reel_vec_push(targets, copy))
			return false;
	}
	return true;
}

struct reel_error *reel_find_stalls(struct reel_history_reader *reader, const struct reel_query *query, size_t worst,
				    struct reel_targets *targets)
{
	// Several of the longest may be pieces of one wait.
	REEL_LOCAL(finder) finder = { reader->history, query, .has_stacks = has_wait_stacks(reader),
				      .limit = worst + 4 };
	const struct reel_sched_options options = {
		.on_change = reel_selector_is_empty(query->selector) ? on_change : on_selected_change,
		.release_thread = release_thread,
		.context = &finder,
		.thread_size = sizeof(struct watched),
		.assumes_after_loss = true,
	};
	REEL_TRY(reel_history_replay(reader, reader->coverage, &options));
	size_t position = 0;
	for (struct reel_sched_thread *thread;
	     (thread = reel_sched_next_thread(reel_history_model(reader), &position));)
		REEL_TRY_ALLOC(end_wait(&finder, (struct watched *)thread, reader->coverage.end, true));
	REEL_TRY_ALLOC(add_all(targets, finder.stalls.count ? &finder.stalls : &finder.waits, finder.limit) &&
		       add_all(targets, &finder.stuck, 0));
	return NULL;
}
