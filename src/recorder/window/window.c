#include "recorder/window/window.h"

#include "tasks/restate.h"

/** Forgetting visits the tasks, so it is not done for every chunk. */
#define FORGET_STEP REEL_MS(500)

struct reel_error *reel_window_open(struct reel_window *window, const struct reel_meta *meta, struct reel_bytes state,
				    uint64_t start)
{
	*window = (struct reel_window){ .meta = meta, .tail = start, .tasks = reel_tasks_new(REEL_TASKS_PRESENT) };
	REEL_TRY_ALLOC(window->tasks);
	return reel_restate_apply(window->tasks, meta, state);
}

static struct reel_error *append(struct reel_window *window, struct reel_chunk *chunk)
{
	struct reel_chunks *chunks = &window->chunks;
	if (window->head > chunks->count / 2) {
		chunks->count -= window->head;
		memmove(chunks->items, chunks->items + window->head, chunks->count * sizeof(struct reel_chunk *));
		window->head = 0;
	}
	REEL_TRY(reel_chunks_add(chunks, chunk));
	window->bytes += reel_chunk_cost(chunk);
	if (chunk->summary.is_tasks)
		window->last_task_time = REEL_MAX(window->last_task_time, chunk->summary.last_time);
	return NULL;
}

static int compare_ends(const void *left, const void *right)
{
	const struct reel_chunk_summary *a = &(*(struct reel_chunk *const *)left)->summary;
	const struct reel_chunk_summary *b = &(*(struct reel_chunk *const *)right)->summary;
	return a->last_time != b->last_time ? REEL_COMPARE(a->last_time, b->last_time) :
					      REEL_COMPARE(a->sequence, b->sequence);
}

struct reel_error *reel_window_add(struct reel_window *window, struct reel_chunks *chunks)
{
	// A pass gives ring after ring. Dropped in that order, the first ring's newest would take the tail with them.
	if (chunks->count > 1)
		qsort(chunks->items, chunks->count, sizeof(struct reel_chunk *), compare_ends);
	REEL_EACH(chunk, chunks)
		REEL_TRY(append(window, *chunk));
	return NULL;
}

static struct reel_error *drop_oldest(struct reel_window *window)
{
	REEL_AUTO(reel_chunk) chunk = REEL_TAKE(window->chunks.items[window->head]);
	window->head++;
	window->first_number++;
	window->bytes -= reel_chunk_cost(chunk);
	// One tail for all CPUs: what the others still have from before it is never shown.
	window->tail = REEL_MAX(window->tail, chunk->summary.last_time + 1);
	if (!chunk->summary.is_tasks)
		return NULL;
	return reel_restate_apply(window->tasks, window->meta, (struct reel_bytes){ chunk->data, chunk->summary.size });
}

struct reel_error *reel_window_trim(struct reel_window *window, uint64_t time, uint64_t budget)
{
	while (window->head < window->chunks.count) {
		bool is_expired = window->chunks.items[window->head]->summary.last_time < time;
		if (!is_expired && window->bytes <= budget)
			break;
		REEL_TRY(drop_oldest(window));
		if (!is_expired)
			window->budget_tail = window->tail;
	}
	if (window->tail - window->forgotten_until >= FORGET_STEP) {
		reel_tasks_forget(window->tasks, reel_sub_saturating(window->tail, REEL_EXIT_MARGIN));
		window->forgotten_until = window->tail;
	}
	return NULL;
}

void reel_window_replace(struct reel_window *window, uint64_t number, struct reel_chunk *chunk)
{
	if (number < window->first_number)
		return;
	struct reel_chunk **slot = &window->chunks.items[window->head + (number - window->first_number)];
	window->bytes += reel_chunk_cost(chunk) - reel_chunk_cost(*slot);
	reel_chunk_hold(chunk);
	reel_chunk_free(*slot);
	*slot = chunk;
}

struct reel_error *reel_window_state(const struct reel_window *window, struct reel_buffer *state)
{
	struct reel_restatement to = { .out = state, .event = window->meta->events.items[0], .time = window->tail };
	REEL_TRY(reel_restate_all(&to, window->tasks));
	return reel_buffer_check(state);
}

struct reel_error *reel_window_pin(const struct reel_window *window, struct reel_range range,
				   struct reel_chunks *chunks)
{
	for (size_t at = window->head; at < window->chunks.count; at++) {
		struct reel_chunk *chunk = window->chunks.items[at];
		const struct reel_chunk_summary *summary = &chunk->summary;
		if (summary->first_time < range.end && (summary->is_tasks || summary->last_time >= range.start))
			REEL_TRY(reel_chunks_add(chunks, chunk));
	}
	return NULL;
}

void reel_window_release(struct reel_window *window)
{
	reel_chunks_release(&window->chunks);
	reel_tasks_free(REEL_TAKE(window->tasks));
	window->head = 0;
}
