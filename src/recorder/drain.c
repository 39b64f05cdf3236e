#include "recorder/drain.h"

#include <poll.h>
#include <sched.h>
#include <sys/resource.h>

#include "base/units.h"
#include "os/parallel.h"
#include "recorder/drain_throttle.h"
#include "recorder/shared/pack.h"
#include "recorder/stacks/sample_chain.h"

/** A ring that fills up brings on a pass over all of them, unless there was one this recently. */
#define MIN_PASS_INTERVAL REEL_MS(20)
#define BACKLOG_NAP REEL_MS(1)

enum { DRAINER_NICE = -10 };

struct drainer {
	struct reel_drain *drain;	      // Borrowed.
	const struct reel_drain_group *group; // Borrowed.
	pthread_t thread;
	bool is_started;
	struct reel_work_queue alarm; // Only ever woken.
	struct reel_chunk_writer writer;
	struct reel_packer copies;   // The samples that are to be unwound.
	REEL_VEC(struct pollfd) fds; // The alarm, the sample rings, then the task rings.
	REEL_VEC(size_t) rings;	     // For each of those, its index in the source.
	size_t first_task_ring;
	struct reel_drain_throttle throttle;
	struct reel_chunks made;
	uint64_t made_bytes;
	uint64_t last_pass, last_wake, tasks_due; // On CLOCK_MONOTONIC. Task rings are not polled before tasks_due.
	uint64_t drained_since;			  // On the records' clock. Under the drain's lock.
};

struct reel_drain {
	struct reel_drain_options options;
	REEL_VEC(struct drainer) drainers;
	atomic_bool is_finishing;
	atomic_uint_least64_t backlog;
	pthread_mutex_t lock;
	struct reel_chunks ready;
	bool ran_out_of_memory;
};

static struct reel_chunk *make_chunk(struct drainer *drainer, const struct reel_ring *ring, const uint8_t *room,
				     const struct reel_drained *drained)
{
	struct reel_chunk_summary summary = {
		.first_time = drained->min_time,
		.last_time = drained->max_time,
		.lost = drained->lost,
		.size = (uint32_t)drained->size,
		.records = (uint32_t)drained->records,
		.samples = (uint32_t)drained->samples,
		.throttles = (uint32_t)drained->throttles,
		.cpu = ring->cpu,
		.is_tasks = ring->kind == REEL_RING_TASKS,
	};
	if (!summary.is_tasks)
		return reel_chunk_writer_commit(&drainer->writer, &summary);
	// The tracker copies these at once. In a pool block they would leave holes that no budget counts.
	return reel_chunk_new(&(struct reel_chunk){ .summary = summary, .data = room, .stored_size = summary.size });
}

/** Moves the samples that are to be unwound out of `room`, so that their stack copies never come near a sink. */
static bool set_copies_aside(struct drainer *drainer, uint8_t *room, struct reel_drained *drained)
{
	const struct reel_ring_source *source = drainer->drain->options.source;
	struct reel_bytes rest = { room, drained->size };
	struct reel_chunk_summary kept = { 0 };
	for (struct reel_record record; reel_records_next(source->ring_meta, &rest, &record);) {
		if (record.type == REEL_RECORD_SAMPLE && reel_event_needs_unwinding(record.event, source->meta)) {
			REEL_AUTO(reel_error) error = reel_packer_add(&drainer->copies, &record);
			if (error)
				return false;
			drainer->made_bytes += record.size;
		} else {
			memmove(room + kept.size, record.data, record.size);
			reel_chunk_summary_add(&kept, &record);
		}
	}
	drained->size = kept.size;
	drained->records = kept.records;
	drained->samples = kept.samples;
	drained->min_time = kept.first_time;
	drained->max_time = kept.last_time;
	return true;
}

static bool flush_copies(struct drainer *drainer)
{
	REEL_AUTO(reel_error) error = reel_packer_flush(&drainer->copies);
	REEL_EACH(chunk, &drainer->copies.made)
		error = error ?: reel_chunks_add(&drainer->made, *chunk);
	reel_chunks_clear(&drainer->copies.made);
	return !error;
}

/** Takes at most about one ring's worth, so that a flood on one CPU cannot starve the others. */
static bool drain_ring(struct drainer *drainer, size_t index, size_t *bytes)
{
	struct reel_ring_source *source = drainer->drain->options.source;
	const struct reel_ring *ring = source->calls->ring(source, index);
	struct reel_drained drained = { .more = true };
	for (*bytes = 0; drained.more && *bytes <= ring->size;) {
		size_t size;
		uint8_t *room = reel_chunk_writer_room(&drainer->writer, &size);
		if (!room || !reel_vec_reserve(&drainer->made, drainer->made.count + 1))
			return false;
		source->calls->drain(source, index, room, size, &drained);
		*bytes += drained.size;
		if (drained.to_unwind && !set_copies_aside(drainer, room, &drained))
			return false;
		if (!drained.size)
			continue;
		struct reel_chunk *chunk = make_chunk(drainer, ring, room, &drained);
		if (!chunk)
			return false;
		drainer->made.items[drainer->made.count++] = chunk;
		drainer->made_bytes += drained.size;
	}
	return flush_copies(drainer);
}

static void hand_over(struct drainer *drainer, uint64_t drained_since, bool has_failed)
{
	struct reel_drain *drain = drainer->drain;
	pthread_mutex_lock(&drain->lock);
	if (reel_vec_reserve(&drain->ready, drain->ready.count + drainer->made.count)) {
		REEL_EACH(chunk, &drainer->made)
			drain->ready.items[drain->ready.count++] = *chunk;
		atomic_fetch_add(&drain->backlog, drainer->made_bytes);
		drainer->made.count = drainer->made_bytes = 0;
	}
	drain->ran_out_of_memory |= has_failed || drainer->made.count;
	drainer->drained_since = REEL_MAX(drainer->drained_since, drained_since);
	pthread_mutex_unlock(&drain->lock);
}

static bool is_urgent(struct drainer *drainer, uint64_t now)
{
	bool has_news = false;
	REEL_EACH(entry, &drainer->made) {
		const struct reel_chunk *chunk = *entry;
		if (chunk->summary.is_tasks)
			has_news |= chunk->summary.lost ||
				    reel_drain_throttle_sees_new_file(
					    &drainer->throttle, (struct reel_bytes){ chunk->data, chunk->summary.size },
					    now);
	}
	return has_news;
}

/** Drains the rings that signalled or are due, or for a pass all. Gives whether what it found is urgent. */
static bool drain_rings(struct drainer *drainer, bool is_pass, uint64_t now)
{
	struct reel_ring_source *source = drainer->drain->options.source;
	// Read before any ring: whatever was stamped earlier is in its ring by now, or within the slack.
	uint64_t since = is_pass ? source->calls->now(source) : 0;
	size_t most_task_bytes = 0, task_ring_size = 0;
	bool is_ok = true;
	for (size_t at = 1; at < drainer->fds.count && is_ok; at++) {
		bool is_tasks = at >= drainer->first_task_ring;
		if (!is_pass && !drainer->fds.items[at].revents && !(is_tasks && drainer->tasks_due))
			continue;
		size_t index = drainer->rings.items[at], bytes;
		drainer->fds.items[at].revents = 0;
		is_ok = drain_ring(drainer, index, &bytes);
		if (is_tasks && bytes > most_task_bytes) {
			most_task_bytes = bytes;
			task_ring_size = source->calls->ring(source, index)->size;
		}
	}
	drainer->tasks_due = most_task_bytes ? now + reel_drain_throttle_wait(&drainer->throttle, task_ring_size,
									      most_task_bytes, now) :
					       0;
	if (is_pass)
		drainer->last_pass = now;
	bool has_news = is_urgent(drainer, now);
	hand_over(drainer, is_ok ? since : 0, !is_ok);
	return has_news || !is_ok;
}

/** Gives whether a sample ring is filling up. */
static bool await_rings(struct drainer *drainer)
{
	uint64_t until = drainer->last_wake + drainer->drain->options.interval;
	if (drainer->tasks_due)
		until = REEL_MIN(until, drainer->tasks_due);
	uint64_t wait = reel_sub_saturating(until, reel_clock_now(CLOCK_MONOTONIC));
	struct timespec limit = { (time_t)(wait / REEL_SECONDS(1)), (long)(wait % REEL_SECONDS(1)) };
	size_t count = drainer->tasks_due ? drainer->first_task_ring : drainer->fds.count;
	if (ppoll(drainer->fds.items, count, &limit, NULL) <= 0)
		return false;
	for (size_t at = 1; at < drainer->first_task_ring; at++)
		if (drainer->fds.items[at].revents)
			return true;
	return false;
}

/** A ring holds a fraction of a second, so this thread should get a CPU when it wants one. */
static void raise_priority(const struct reel_drain_options *options)
{
	if (options->realtime_priority) {
		struct sched_param parameters = { .sched_priority = (int)options->realtime_priority };
		int failure = pthread_setschedparam(pthread_self(), SCHED_FIFO, &parameters);
		if (!failure)
			return;
		reel_note(options->observer, "cannot drain at real-time priority %u, which needs CAP_SYS_NICE",
			  options->realtime_priority);
	}
	// On Linux this concerns the calling thread alone. A nice value that the user chose is kept.
	if (getpriority(PRIO_PROCESS, 0) == 0)
		setpriority(PRIO_PROCESS, 0, DRAINER_NICE);
}

/** Waking the recorder's thread costs as much as copying a megabyte, so it is woken only when much has gathered. */
static void take_turn(struct drainer *drainer)
{
	const struct reel_drain_options *options = &drainer->drain->options;
	bool is_filling = await_rings(drainer);
	bool is_due = drainer->fds.items[0].revents;
	if (is_due)
		reel_work_queue_run(&drainer->alarm);
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	is_due |= now - drainer->last_wake >= options->interval;
	bool is_pass = is_due || (is_filling && now - drainer->last_pass >= MIN_PASS_INTERVAL);
	bool has_news = drain_rings(drainer, is_pass, now);
	if (!is_due && !has_news && atomic_load(&drainer->drain->backlog) < options->wake_bytes)
		return;
	if (is_pass)
		drainer->last_wake = now;
	reel_work_queue_wake(options->taker);
}

static void *run_drainer(void *argument)
{
	struct drainer *drainer = argument;
	struct reel_drain *drain = drainer->drain;
	reel_drain_group_enter(drainer->group);
	raise_priority(&drain->options);
	while (!atomic_load(&drain->is_finishing)) {
		if (atomic_load(&drain->backlog) > drain->options.max_backlog) {
			nanosleep(&(struct timespec){ .tv_nsec = BACKLOG_NAP }, NULL);
			continue;
		}
		take_turn(drainer);
	}
	drain_rings(drainer, true, 0);
	return NULL;
}

static bool watch(struct drainer *drainer, int fd, size_t ring)
{
	return reel_vec_push(&drainer->fds, (struct pollfd){ .fd = fd, .events = POLLIN }) &&
	       reel_vec_push(&drainer->rings, ring);
}

static struct reel_error *watch_rings(struct drainer *drainer, enum reel_ring_kind kind)
{
	struct reel_ring_source *source = drainer->drain->options.source;
	REEL_EACH(index, &drainer->group->rings) {
		const struct reel_ring *ring = source->calls->ring(source, *index);
		REEL_TRY_ALLOC(ring->kind != kind || watch(drainer, ring->fd, *index));
	}
	return NULL;
}

static struct reel_error *start_drainer(struct drainer *drainer)
{
	REEL_TRY(reel_work_queue_open(&drainer->alarm));
	REEL_TRY_ALLOC(watch(drainer, drainer->alarm.fd, 0));
	REEL_TRY(watch_rings(drainer, REEL_RING_SAMPLES));
	drainer->first_task_ring = drainer->fds.count;
	REEL_TRY(watch_rings(drainer, REEL_RING_TASKS));
	REEL_TRY(reel_thread_start(&drainer->thread, run_drainer, drainer));
	pthread_setname_np(drainer->thread, "reel-drain");
	drainer->is_started = true;
	return NULL;
}

struct reel_error *reel_drain_start(const struct reel_drain_options *options, struct reel_drain **out)
{
	struct reel_drain *drain = *out = calloc(1, sizeof *drain);
	REEL_TRY_ALLOC(drain);
	drain->options = *options;
	pthread_mutex_init(&drain->lock, NULL);
	REEL_TRY_ALLOC(reel_vec_resize(&drain->drainers, options->groups->count));
	for (size_t at = 0; at < drain->drainers.count; at++) {
		struct drainer *drainer = &drain->drainers.items[at];
		drainer->drain = drain;
		drainer->group = &options->groups->items[at];
		drainer->writer.pool = options->pool;
		drainer->copies.writer.pool = options->copies_pool;
		REEL_TRY(start_drainer(drainer));
	}
	return NULL;
}

struct reel_error *reel_drain_take(struct reel_drain *drain, struct reel_chunks *chunks, uint64_t *time)
{
	pthread_mutex_lock(&drain->lock);
	struct reel_chunks empty = *chunks;
	*chunks = drain->ready;
	drain->ready = empty;
	atomic_store(&drain->backlog, 0);
	*time = UINT64_MAX;
	REEL_EACH(drainer, &drain->drainers)
		*time = REEL_MIN(*time, drainer->drained_since);
	bool has_failed = drain->ran_out_of_memory;
	drain->ran_out_of_memory = false;
	pthread_mutex_unlock(&drain->lock);
	return has_failed ? reel_error_remedy(reel_error_nomem(), "try a smaller --budget") : NULL;
}

void reel_drain_hurry(struct reel_drain *drain)
{
	REEL_EACH(drainer, &drain->drainers)
		if (drainer->is_started)
			reel_work_queue_wake(&drainer->alarm);
}

void reel_drain_finish(struct reel_drain *drain)
{
	atomic_store(&drain->is_finishing, true);
	reel_drain_hurry(drain);
	REEL_EACH(drainer, &drain->drainers) {
		if (drainer->is_started)
			pthread_join(drainer->thread, NULL);
		drainer->is_started = false;
	}
}

void reel_drain_free(struct reel_drain *drain)
{
	if (!drain)
		return;
	reel_drain_finish(drain);
	REEL_EACH(drainer, &drain->drainers) {
		reel_work_queue_close(&drainer->alarm);
		reel_chunk_writer_release(&drainer->writer);
		reel_packer_release(&drainer->copies);
		reel_chunks_release(&drainer->made);
		reel_vec_release(&drainer->fds);
		reel_vec_release(&drainer->rings);
	}
	reel_vec_release(&drain->drainers);
	reel_chunks_release(&drain->ready);
	pthread_mutex_destroy(&drain->lock);
	free(drain);
}
