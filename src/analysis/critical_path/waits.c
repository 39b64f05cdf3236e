#include "analysis/critical_path/waits.h"

#include "analysis/critical_path/kills.h"
#include "analysis/critical_path/own_frames.h"

/** A wait without a stack looks this many intervals to either side for one to borrow. */
enum { BORROW_REACH = 2048 };
/** Between two pieces of one wait, a thread runs for no longer than this, plus a tenth of the earlier piece. */
#define RECHECK_TIME REEL_US(500)
/** The recorder notes every wait that is longer, so a longer one without a stack is not like its neighbours. */
#define LONGEST_BORROWER REEL_MS(60)

static enum reel_wait_kind classify(struct reel_history *history, uint32_t stack, struct reel_wait_evidence evidence)
{
	REEL_LOCAL_VEC(const char *) names = { 0 };
	for (; stack != REEL_STACK_ROOT; stack = reel_stack_parent(history, stack)) {
		const struct reel_function *function = reel_stack_function(history, stack);
		history->failed |= !reel_vec_push(&names, function->name);
		// The kernel's entry points are called __x64_sys_read, __arm64_sys_read and so on.
		const char *call =
			function->is_kernel && function->name[0] == '_' ? strstr(function->name, "_sys_") : NULL;
		if (call && !evidence.call)
			evidence.call = call + strlen("_sys_");
	}
	evidence.functions = names.items;
	evidence.function_count = names.count;
	return reel_wait_classify(history->rules, &evidence);
}

static enum reel_wait_kind kind_of_stack(struct reel_history *history, uint32_t stack, char letter)
{
	if (letter == 'I') // A kernel thread that has nothing to do.
		return REEL_WAIT_WORK;
	uint64_t key = (uint64_t)stack << 8 | (uint8_t)letter;
	const union reel_value *known = reel_table_find(&history->stack_kinds, key);
	if (known)
		return known->number;
	enum reel_wait_kind kind = classify(history, stack, (struct reel_wait_evidence){ .state = letter });
	union reel_value *slot = reel_table_put(&history->stack_kinds, key);
	if (slot)
		slot->number = kind;
	return kind;
}

/** The recorder's verdict stands, as it knew the call and the owner, unless the reader has rules of its own. */
static enum reel_wait_kind kind_of_note(struct reel_history *history, const struct reel_wait_sighting *note,
					char letter)
{
	if (note->kind && note->kind < REEL_WAIT_KINDS && !(history->rules && history->rules->count))
		return note->kind;
	bool is_held = note->object == REEL_ON_MUTEX || note->object == REEL_ON_FILE_LOCK;
	return classify(history, note->stack,
			(struct reel_wait_evidence){ .state = letter,
						     .is_frozen = note->is_frozen,
						     .is_held = is_held,
						     .call = *note->call ? note->call : NULL });
}

static bool is_wait(const struct reel_interval *interval)
{
	return interval->state == REEL_SCHED_BLOCKED && !interval->is_birth;
}

void reel_wait_describe(struct reel_history *history, const struct reel_thread_history *thread,
			struct reel_interval *wait)
{
	const struct reel_wait_sighting *note = NULL;
	for (size_t i = reel_count_before(&thread->sightings, time, wait->start);
	     i < thread->sightings.count && thread->sightings.items[i].time < wait->end + wait->is_open; i++) {
		const struct reel_wait_sighting *sighting = &thread->sightings.items[i];
		if (sighting->stack && (sighting->is_note || !wait->stack))
			wait->stack = sighting->stack;
		note = sighting->is_note ? sighting : note;
	}
	wait->wait_kind =
		note ? kind_of_note(history, note, wait->letter) : kind_of_stack(history, wait->stack, wait->letter);
}

static uint64_t length_of(const struct reel_interval *interval)
{
	return interval->end - interval->start;
}

/** The wait before `later`, if a timer or a signal ended it and the thread only rechecked something in between. */
static struct reel_interval *earlier_piece(const struct reel_thread_history *thread, struct reel_interval *later)
{
	uint64_t running = 0;
	for (struct reel_interval *at = later; at > thread->intervals.items && at[-1].end == at->start;) {
		at--;
		if (at->state == REEL_SCHED_RUNNING)
			running += length_of(at);
		if (at->state != REEL_SCHED_BLOCKED)
			continue;
		bool is_timed = reel_waker_may_be_timer(at->waker_kind) || at->is_interrupted ||
				(at->waker_kind == REEL_WAKER_SOFTIRQ && at->wait_kind == REEL_WAIT_LOCK);
		bool fits = is_wait(at) && is_timed && at->letter != 'D' && at->wait_kind != REEL_WAIT_SLEEP &&
			    running <= RECHECK_TIME + length_of(at) / 10 &&
			    later->start - at->end <= REEL_MS(10) + length_of(at);
		return fits ? at : NULL;
	}
	return NULL;
}

static bool has_names(const struct reel_history *history, uint32_t stack)
{
	while (stack != REEL_STACK_ROOT && !reel_stack_function(history, stack)->is_known)
		stack = reel_stack_parent(history, stack);
	return stack != REEL_STACK_ROOT;
}

static bool have_one_stack(struct reel_history *history, const struct reel_interval *a, const struct reel_interval *b)
{
	uint32_t own = reel_own_stack(history, a->stack);
	return a->wait_kind == b->wait_kind &&
	       (own ? own == reel_own_stack(history, b->stack) : a->stack == b->stack && has_names(history, a->stack));
}

/**
 * The first piece of the wait that ends with `last`, and in *model the piece whose stack they share. Pieces without a
 * stack count only between two that have one. The last piece is often too short to have one: it then counts if it is
 * shorter than a piece that waited for a lock, or than one of several like pieces.
 */
static struct reel_interval *first_piece(struct reel_history *history, const struct reel_thread_history *thread,
					 struct reel_interval *last, const struct reel_interval **model)
{
	struct reel_interval *first = last;
	*model = last->stack ? last : NULL;
	for (struct reel_interval *piece = last; (piece = earlier_piece(thread, piece));) {
		if (!piece->stack)
			continue;
		if (*model ? !have_one_stack(history, *model, piece) : length_of(piece) < length_of(last))
			break;
		if (*model || piece->wait_kind == REEL_WAIT_LOCK)
			first = piece;
		*model = *model ? *model : piece;
	}
	return first;
}

/** Whether a task ended the wait only by a signal, as the thread's next wait shows. */
static bool was_interrupted(struct reel_history *history, const struct reel_thread_history *thread,
			    const struct reel_interval *wait, const struct reel_interval *next)
{
	if (next->wait_kind == REEL_WAIT_STOPPED) // A tracer, though, stops a thread after any system call.
		return next->letter != 't' && wait->wait_kind != REEL_WAIT_STOPPED && wait->letter != 'D';
	if (wait->wait_kind == REEL_WAIT_SLEEP)
		return next->stack ? have_one_stack(history, wait, next) : reel_waker_may_be_timer(next->waker_kind);
	const struct reel_wait_sighting *note = wait->stack ? reel_wait_note(thread, wait, wait->end) : NULL;
	if (!note || !next->stack || !have_one_stack(history, wait, next))
		return false;
	if (note->is_private)
		return history->threads.items[wait->waker]->pid != thread->pid;
	return wait->wait_kind != REEL_WAIT_LOCK && next->waker_kind == REEL_WAKER_TASK &&
	       next->waker != REEL_NO_THREAD && reel_note_names(history, note, next->waker) &&
	       !reel_note_names(history, note, wait->waker);
}

/** The sender of a signal is no cause of a wait that goes on afterwards. */
static void ignore_signals(struct reel_history *history, struct reel_thread_history *thread)
{
	const struct reel_interval *end = thread->intervals.items + thread->intervals.count;
	REEL_EACH(wait, &thread->intervals) {
		if (!is_wait(wait) || wait->waker_kind != REEL_WAKER_TASK || wait->waker == REEL_NO_THREAD)
			continue;
		uint64_t running = 0;
		const struct reel_interval *next = wait + 1;
		for (; next < end && next->state != REEL_SCHED_BLOCKED; next++)
			running += next->state == REEL_SCHED_RUNNING ? length_of(next) : 0;
		if (next < end && running <= RECHECK_TIME + length_of(wait) / 10 &&
		    was_interrupted(history, thread, wait, next)) {
			wait->waker = REEL_NO_THREAD;
			wait->waker_kind = wait->wait_kind == REEL_WAIT_SLEEP ? REEL_WAKER_TIMER : REEL_WAKER_NONE;
			wait->is_interrupted = true;
		}
	}
}

/** Whether two waits could have had the same timeout. */
static bool have_one_length(const struct reel_interval *a, const struct reel_interval *b)
{
	uint64_t longer = REEL_MAX(length_of(a), length_of(b));
	return longer - REEL_MIN(length_of(a), length_of(b)) <= longer / 8;
}

/** Only some pieces of a wait are sampled. Their neighbours with the same timeout get their stack. */
static void share_piece_stacks(const struct reel_history *history, struct reel_thread_history *thread)
{
	struct reel_interval *items = thread->intervals.items;
	size_t count = thread->intervals.count;
	for (size_t step = 0; step < 2 * count; step++) { // Forward, and then backward.
		struct reel_interval *later = &items[step < count ? step : 2 * count - 1 - step];
		if (!is_wait(later) || !reel_waker_may_be_timer(later->waker_kind) || later->letter == 'D')
			continue;
		struct reel_interval *earlier = earlier_piece(thread, later);
		if (!earlier || !have_one_length(earlier, later))
			continue;
		struct reel_interval *from = step < count ? earlier : later, *to = step < count ? later : earlier;
		if (from->wait_kind != REEL_WAIT_SLEEP && to->wait_kind == REEL_WAIT_UNKNOWN &&
		    has_names(history, from->stack) && !has_names(history, to->stack)) {
			to->stack = from->stack;
			to->wait_kind = from->wait_kind;
		}
	}
}

/** Whether earlier pieces would have been ended by the same thing. Only a lock outlasts a timeout of the last. */
static bool can_end_pieces(const struct reel_interval *wait)
{
	if (wait->waker_kind == REEL_WAKER_NONE)
		return wait->is_open && (wait->wait_kind == REEL_WAIT_LOCK || !wait->stack);
	return (!reel_waker_may_be_timer(wait->waker_kind) || wait->wait_kind == REEL_WAIT_LOCK) &&
	       wait->letter != 'D' && wait->letter != 'T';
}

static void join_pieces(struct reel_history *history, struct reel_thread_history *thread)
{
	struct reel_interval *items = thread->intervals.items;
	size_t kept = thread->intervals.count;
	for (size_t i = kept; i--;) {
		struct reel_interval joined = items[i];
		if (is_wait(&joined) && can_end_pieces(&joined)) {
			const struct reel_interval *model, *first = first_piece(history, thread, &items[i], &model);
			if (first != &items[i] && (joined.waker_kind || model->wait_kind == REEL_WAIT_LOCK)) {
				joined.start = first->start;
				joined.stack = model->stack;
				joined.wait_kind = model->wait_kind;
				i = first - items;
			}
		}
		items[--kept] = joined;
	}
	thread->intervals.count -= kept;
	if (kept)
		memmove(items, items + kept, thread->intervals.count * sizeof *items);
}

/** Equal timeouts without a stack, and then a shorter wait that a task ends, may be sleeps or may be one wait. */
static void mark_doubtful_sleeps(const struct reel_history *history, struct reel_thread_history *thread)
{
	REEL_EACH(last, &thread->intervals) {
		if (!is_wait(last) || last->waker_kind != REEL_WAKER_TASK || last->letter == 'D')
			continue;
		struct reel_interval *later = earlier_piece(thread, last);
		if (!later || has_names(history, later->stack) || length_of(last) > length_of(later))
			continue;
		for (struct reel_interval *piece; (piece = earlier_piece(thread, later)); later = piece) {
			if (has_names(history, piece->stack) || !have_one_length(piece, later))
				break;
			piece->is_doubtful = later->is_doubtful = true;
		}
	}
}

static bool can_lend(const struct reel_interval *lender, const struct reel_interval *wait)
{
	// Locks seldom time out, so another wait that a timer ended is more likely a sleep.
	if (lender->wait_kind == REEL_WAIT_LOCK && reel_waker_may_be_timer(wait->waker_kind) &&
	    !have_one_length(lender, wait))
		return false;
	return is_wait(lender) && lender->stack && !lender->is_borrowed && lender->letter == wait->letter &&
	       lender->waker_kind == wait->waker_kind && lender->wait_kind != REEL_WAIT_STOPPED;
}

/**
 * Only a sample of short waits has stacks. Each other one takes the stack of the nearest that ended in the same way,
 * preferring one that the same thread ended.
 */
static void borrow_stacks(struct reel_thread_history *thread)
{
	enum { CANDIDATES = 4 };
	REEL_LOCAL_VEC(size_t) lenders = { 0 };
	struct reel_interval *items = thread->intervals.items;
	for (size_t i = 0; i < thread->intervals.count; i++)
		if (is_wait(&items[i]) && items[i].stack && !reel_vec_push(&lenders, i))
			return;
	for (size_t i = 0, next = 0; i < thread->intervals.count; i++) {
		while (next < lenders.count && lenders.items[next] < i)
			next++;
		struct reel_interval *wait = &items[i];
		if (!is_wait(wait) || wait->stack || length_of(wait) > LONGEST_BORROWER)
			continue;
		const struct reel_interval *best = NULL;
		size_t best_distance = SIZE_MAX;
		for (size_t at = reel_sub_saturating(next, CANDIDATES); at < REEL_MIN(next + CANDIDATES, lenders.count);
		     at++) {
			const struct reel_interval *lender = &items[lenders.items[at]];
			size_t distance = (size_t)labs(lender - wait);
			if (distance > BORROW_REACH || !can_lend(lender, wait))
				continue;
			if (wait->waker_kind == REEL_WAKER_TASK && lender->waker != wait->waker)
				distance += BORROW_REACH;
			if (distance < best_distance) {
				best = lender;
				best_distance = distance;
			}
		}
		if (best) {
			wait->stack = best->stack;
			wait->wait_kind = best->wait_kind;
			wait->is_borrowed = true;
		}
	}
}

const struct reel_thread_history *reel_waits_prepare(struct reel_history *history, uint32_t number)
{
	if (!history->knows_kills)
		reel_kills_correct_wakers(history);
	history->knows_kills = true;
	struct reel_thread_history *thread = history->threads.items[number];
	if (!thread->is_prepared) {
		thread->is_prepared = true;
		REEL_EACH(wait, &thread->intervals)
			if (is_wait(wait))
				reel_wait_describe(history, thread, wait);
		ignore_signals(history, thread);
		share_piece_stacks(history, thread);
		join_pieces(history, thread);
		borrow_stacks(thread);
		mark_doubtful_sleeps(history, thread);
	}
	return thread;
}

static bool is_loop_call(const char *name)
{
	for (size_t i = 0; reel_wait_loop_call(i); i++)
		if (!strcmp(name, reel_wait_loop_call(i)))
			return true;
	return false;
}

bool reel_wait_is_polling(const struct reel_history *history, const struct reel_thread_history *thread,
			  const struct reel_interval *wait)
{
	if (wait->is_borrowed || wait->wait_kind != REEL_WAIT_WORK)
		return false;
	const struct reel_wait_sighting *note = reel_wait_note(thread, wait, wait->end);
	if (note && *note->call)
		return is_loop_call(note->call);
	for (uint32_t stack = wait->stack; stack != REEL_STACK_ROOT; stack = reel_stack_parent(history, stack)) {
		const char *name = reel_stack_function(history, stack)->name, *call = strstr(name, "_sys_");
		if (is_loop_call(call ? call + strlen("_sys_") : name))
			return true;
	}
	return false;
}

const char *reel_wait_object_name(const struct reel_thread_history *thread, const struct reel_interval *wait)
{
	static const char *const objects[] = { [REEL_ON_MUTEX] = "mutex",
					       [REEL_ON_FILE_LOCK] = "file lock",
					       [REEL_ON_PIPE] = "pipe",
					       [REEL_ON_LOCAL] = "socket",
					       [REEL_ON_REMOTE] = "socket" };
	static const char *const kinds[REEL_WAIT_KINDS] = { [REEL_WAIT_LOCK] = "lock",
							    [REEL_WAIT_CHILD] = "child",
							    [REEL_WAIT_DISK] = "disk",
							    [REEL_WAIT_PAGE] = "page" };
	if (wait->is_birth)
		return "parent";
	const struct reel_wait_sighting *note = reel_wait_note(thread, wait, wait->end);
	if (note && note->object < REEL_COUNT(objects) && objects[note->object])
		return objects[note->object];
	return !wait->is_borrowed && kinds[wait->wait_kind] ? kinds[wait->wait_kind] : "";
}
