#include "capture/rings.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/units.h"

#define MAX_WAKEUP_BYTES REEL_MIB(4)
#define LEAST_USEFUL_RING REEL_KIB(16)

static size_t page_size(void)
{
	return sysconf(_SC_PAGESIZE);
}

static void unmap_all(struct reel_rings *rings)
{
	REEL_EACH(each, &rings->list) {
		struct reel_ring_state *state = *each;
		REEL_EACH(stream, &state->streams)
			reel_auto_close(&stream->fd);
		if (state->page)
			munmap(state->page, page_size() + state->ring.size);
		reel_auto_close(&state->ring.fd);
		reel_vec_release(&state->streams);
		reel_table_release(&state->by_kernel_id);
		pthread_mutex_destroy(&state->lock);
		free(state);
	}
	rings->list.count = 0;
}

void reel_rings_release(struct reel_rings *rings)
{
	unmap_all(rings);
	reel_vec_release(&rings->list);
	reel_members_release(&rings->members);
	reel_table_release(&rings->latecomers);
	reel_table_release(&rings->bystander_ids);
}

struct mapper {
	struct reel_rings *rings; // All borrowed.
	const struct reel_machine *machine;
	const struct reel_abilities *abilities;
	const struct reel_attr *common;
};

/**
 * A ring belongs to an event on our own process that is never enabled, and the real events write into it. So it
 * outlives any thread of the target, and exists even while its CPU is offline.
 */
static struct reel_error *map_ring(const struct mapper *mapper, struct reel_ring ring)
{
	struct reel_rings *rings = mapper->rings;
	REEL_TRY_ALLOC(reel_vec_reserve(&rings->list, rings->list.count + 1));
	struct reel_ring_state *state = calloc(1, sizeof *state);
	REEL_TRY_ALLOC(state);
	rings->list.items[rings->list.count++] = state;
	state->ring = ring;
	state->all = rings;
	pthread_mutex_init(&state->lock, NULL);

	struct reel_attr attr = reel_abilities_quiet_attr(mapper->abilities);
	attr.flags |= mapper->common->flags;
	attr.clockid = mapper->common->clockid;
	reel_attr_set(&attr, REEL_ATTR_WATERMARK, true);
	attr.wakeup = ring.kind == REEL_RING_TASKS ? 1 : REEL_MIN(ring.size / 4, MAX_WAKEUP_BYTES);
	state->ring.fd = reel_machine_open(mapper->machine, mapper->abilities, &attr, getpid(), (int)ring.cpu, -1, 0);
	if (state->ring.fd < 0)
		return reel_error_system(errno, "cannot make a ring for CPU %u", ring.cpu);
	void *memory = mmap(NULL, page_size() + ring.size, PROT_READ | PROT_WRITE, MAP_SHARED, state->ring.fd, 0);
	if (memory == MAP_FAILED)
		return reel_error_system(errno, "cannot lock %s for a ring", reel_format_size(ring.size).text);
	state->page = memory;
	state->data = (const uint8_t *)memory + page_size();
	return NULL;
}

static struct reel_error *map_kind(const struct mapper *mapper, enum reel_ring_kind kind,
				   const struct reel_ranges *cpus, size_t size)
{
	REEL_EACH(range, &cpus->ranges)
		for (uint32_t cpu = range->first; cpu <= range->last; cpu++)
			REEL_TRY(
				map_ring(mapper, (struct reel_ring){ kind, cpu, reel_machine_node(mapper->machine, cpu),
								     -1, size }));
	return NULL;
}

static struct reel_ring_layout layout_of(const struct reel_attr *common)
{
	bool leads = common->sample_type & PERF_SAMPLE_IDENTIFIER;
	struct reel_ring_layout layout = { .tid = leads ? 24 : 16, .trailer_id = leads ? 8 : 16 };
	layout.time = layout.tid + 8;
	layout.id = leads ? REEL_RECORD_HEADER_SIZE : layout.time + (common->sample_type & PERF_SAMPLE_ADDR ? 16 : 8);
	layout.lacks_trailers = !reel_attr_has(common, REEL_ATTR_SAMPLE_ID_ALL);
	return layout;
}

struct reel_error *reel_rings_map(struct reel_rings *rings, const struct reel_machine *machine,
				  const struct reel_abilities *abilities, const struct reel_ring_wishes *wishes)
{
	static const char remedy[] = "raise 'ulimit -l' or kernel.perf_event_mlock_kb, or run with CAP_IPC_LOCK";
	const struct mapper mapper = { rings, machine, abilities, wishes->common };
	const size_t least = REEL_MAX(LEAST_USEFUL_RING, page_size());
	pthread_mutex_init(&rings->members_lock, NULL);
	rings->layout = layout_of(wishes->common);
	rings->task_ring_count = reel_ranges_count(wishes->task_cpus);
	size_t tasks = wishes->task_size, samples = wishes->sample_size;
	for (;;) {
		struct reel_error *error = map_kind(&mapper, REEL_RING_TASKS, wishes->task_cpus, tasks);
		if (!error)
			error = map_kind(&mapper, REEL_RING_SAMPLES, wishes->sample_cpus, samples);
		if (!error)
			break;
		if (error->errnum != EPERM && error->errnum != ENOMEM)
			return error;
		if (samples <= least && tasks <= least)
			return reel_error_remedy(error, "end this user's other recorders, %s", remedy);
		reel_error_free(error);
		unmap_all(rings);
		if (samples > tasks * 2 || tasks <= least)
			samples /= 2;
		else
			tasks /= 2;
	}
	if (samples < wishes->sample_size)
		reel_note(wishes->observer,
			  "rings hold %s instead of %s, for lack of locked memory; if events get lost, %s",
			  reel_format_size(samples).text, reel_format_size(wishes->sample_size).text, remedy);
	return NULL;
}

bool reel_stream_read(const struct reel_stream *stream, struct reel_counter_value *reading)
{
	const struct reel_spec *spec = stream->spec;
	uint64_t format = spec->attr.read_format, words[256];
	ssize_t size = stream->fd < 0 ? -1 : read(stream->fd, words, sizeof words);
	if (size <= 0)
		return false;
	struct reel_cursor cursor = reel_cursor_make(words, size, false);
	if (format & PERF_FORMAT_GROUP) {
		// A group is read as its size, and then a value and an id for each member. The leader comes first.
		reel_cursor_u64(&cursor);
		do {
			*reading = (struct reel_counter_value){ .value = reel_cursor_u64(&cursor) };
			reading->id = reel_cursor_u64(&cursor);
		} while (!cursor.failed && spec->is_member &&
			 (stream->kernel_id ? reading->id != stream->kernel_id : cursor.left));
		return !cursor.failed;
	}
	reading->value = reel_cursor_u64(&cursor);
	reading->time_enabled = format & PERF_FORMAT_TOTAL_TIME_ENABLED ? reel_cursor_u64(&cursor) : 0;
	reading->id = reel_cursor_u64(&cursor);
	reading->lost = format & REEL_READ_FORMAT_LOST ? reel_cursor_u64(&cursor) : 0;
	return !cursor.failed;
}
