/* Opens descriptors, and ties them to their rings. */
#include <errno.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "capture/pmu.h"
#include "capture/probe.h"
#include "capture/state.h"
#include "capture/tracepoints.h"
#include "os/io.h"

#define SPARE_DESCRIPTORS 1024 // For files, hooks and the binaries that are held open.
#define LEAST_SPARE_DESCRIPTORS 16

struct reel_error *reel_streams_reserve(uint64_t count)
{
	REEL_LOCAL(reel_names) in_use = { 0 };
	REEL_TRY_ALLOC(reel_pseudo_list(&in_use, AT_FDCWD, "/proc/self/fd"));
	uint64_t needed = in_use.names.count + count + LEAST_SPARE_DESCRIPTORS;
	uint64_t limit = reel_io_raise_file_limit(needed + SPARE_DESCRIPTORS);
	if (limit >= needed)
		return NULL;
	return reel_error_new(REEL_ERR_LIMIT,
			      "these events need %" PRIu64
			      " descriptors, one for each event, CPU and thread, but the hard limit is %" PRIu64
			      "; raise it with 'ulimit -n %" PRIu64
			      "', or record fewer events, or CPUs (-a, -C) in place of threads",
			      needed, limit, needed);
}

static struct reel_attr attr_for(const struct reel_capture *capture, const struct reel_stream *stream, uint32_t cpu)
{
	struct reel_attr attr = stream->spec->attr;
	if (stream->site) {
		attr.config = stream->site->event.id;
	} else if ((attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE) && !(attr.config >> 32)) {
		attr.config |= (uint64_t)reel_pmu_of_core(capture->machine, cpu) << 32;
	}
	return attr;
}

/** A group's streams are next to each other. */
static const struct reel_stream *leader_of(const struct reel_ring_state *ring, const struct reel_stream *stream)
{
	while (stream->spec->is_member && stream > ring->streams.items)
		stream--;
	return stream;
}

static int open_descriptor(struct reel_capture *capture, const struct reel_ring_state *ring,
			   const struct reel_stream *stream)
{
	const struct reel_stream *leader = leader_of(ring, stream);
	int cgroup = leader->spec->cgroup, fd;
	if (leader != stream && leader->fd < 0) {
		errno = stream->thread == REEL_ALL_THREADS ? ENODEV : ESRCH;
		return -1;
	}
	do {
		const struct reel_attr attr = attr_for(capture, stream, ring->ring.cpu);
		fd = reel_machine_open(capture->machine, &capture->abilities, &attr,
				       cgroup >= 0 ? cgroup : stream->thread, (int)ring->ring.cpu,
				       leader == stream ? -1 : leader->fd, cgroup >= 0 ? PERF_FLAG_PID_CGROUP : 0);
	} while (fd < 0 &&
		 (errno == EINTR || (!stream->spec->opened && reel_refusal_adapt(capture, stream->spec, errno))));
	return fd;
}

static struct reel_error *learn_id(struct reel_ring_state *ring, struct reel_stream *stream)
{
	if (stream->earlier_kernel_id)
		reel_table_remove(&ring->by_kernel_id, stream->earlier_kernel_id);
	stream->earlier_kernel_id = stream->kernel_id;
	stream->earlier_count_base = stream->count_base;
	stream->count_base += stream->closed_count;
	stream->kernel_id = stream->closed_count = 0;
	if (ioctl(stream->fd, PERF_EVENT_IOC_ID, &stream->kernel_id)) {
		struct reel_counter_value reading;
		if (!reel_stream_read(stream, &reading))
			return reel_error_system(errno, "cannot get the id of %s", stream->spec->name);
		stream->kernel_id = reading.id;
	}
	union reel_value *index = reel_table_put(&ring->by_kernel_id, stream->kernel_id);
	REEL_TRY_ALLOC(index);
	index->number = stream - ring->streams.items;
	if (stream->is_bystander)
		REEL_TRY_ALLOC(reel_table_put(&ring->all->bystander_ids, stream->kernel_id));
	return NULL;
}

static struct reel_error *bad_filter(const struct reel_spec *spec, int errnum)
{
	if (errnum != EINVAL)
		return reel_error_system(errnum, "cannot filter %s", spec->name);
	REEL_LOCAL(reel_buffer) fields = { 0 };
	reel_tracepoint_print_fields(spec->format, &fields);
	return reel_error_new(
		REEL_ERR_USAGE,
		"the kernel refuses the filter '%s' on %s; compare its fields (%s), as in 'common_pid != 1'",
		spec->filter, spec->name, reel_buffer_string(&fields));
}

/** Leaves the stream closed, without an error, if its thread or its CPU is gone. */
static struct reel_error *open_stream(struct reel_capture *capture, struct reel_ring_state *ring,
				      struct reel_stream *stream)
{
	struct reel_spec *spec = stream->spec;
	stream->fd = open_descriptor(capture, ring, stream);
	if (stream->fd < 0) {
		int errnum = errno;
		bool cpu_left = errnum == ENODEV && stream->thread == REEL_ALL_THREADS && spec->opened;
		capture->cpu_is_due |= cpu_left;
		return errnum == ESRCH || cpu_left ? NULL : reel_refusal_explain(capture, spec, stream->thread, errnum);
	}
	spec->opened = true;
	REEL_TRY(learn_id(ring, stream));
	if (spec->filter && ioctl(stream->fd, PERF_EVENT_IOC_SET_FILTER, spec->filter))
		return bad_filter(spec, errno);
	if (ioctl(stream->fd, PERF_EVENT_IOC_SET_OUTPUT, ring->ring.fd))
		return reel_error_system(errno, "cannot send %s to the ring of CPU %u", spec->name, ring->ring.cpu);
	return NULL;
}

static bool serves(const struct reel_capture *capture, const struct reel_spec *spec, uint32_t cpu)
{
	if (!spec->on_all_cpus && !reel_spec_is_in_task_ring(spec) && !reel_ranges_has(&capture->sample_cpus, cpu))
		return false;
	return !spec->pmu_cpus.ranges.count || reel_ranges_has(&spec->pmu_cpus, cpu);
}

static struct reel_error *add_streams(struct reel_capture *capture, struct reel_ring_state *ring,
				      struct reel_stream stream)
{
	struct reel_spec *spec = stream.spec;
	for (size_t i = 0; i < REEL_MAX(spec->sites.count, 1) && !spec->left_out; i++) {
		stream.site = spec->sites.count ? spec->sites.items[i] : NULL;
		REEL_TRY_ALLOC(reel_vec_push(&ring->streams, stream));
		if (stream.thread == REEL_ALL_THREADS && !reel_ranges_has(&capture->machine->online, ring->ring.cpu))
			continue;
		REEL_AUTO(reel_error) error = open_stream(capture, ring, reel_vec_last(&ring->streams));
		if (error && (!spec->optional || spec->opened))
			return REEL_TAKE(error);
		spec->left_out = error;
		if (error && spec->role == REEL_SPEC_EVENT)
			reel_note(capture->observer, "going on without an event: %s", error->message);
	}
	return NULL;
}

static struct reel_error *open_in_ring(struct reel_capture *capture, struct reel_ring_state *ring, int thread,
				       bool is_bystander)
{
	const struct reel_plan *plan = &capture->plan;
	const struct reel_stream blank = { .fd = -1, .thread = thread, .is_bystander = is_bystander };
	bool group_is_here = true;
	REEL_EACH(each, &plan->specs.list) {
		struct reel_stream stream = blank;
		struct reel_spec *spec = stream.spec = *each;
		bool is_tracker = reel_spec_is_in_task_ring(spec);
		group_is_here = spec->is_member ? group_is_here : serves(capture, spec, ring->ring.cpu);
		if (is_tracker == (ring->ring.kind == REEL_RING_TASKS) && (is_tracker || !is_bystander) &&
		    reel_plan_is_cpu_wide(plan, spec) == (thread == REEL_ALL_THREADS) && group_is_here &&
		    serves(capture, spec, ring->ring.cpu))
			REEL_TRY(add_streams(capture, ring, stream));
	}
	return NULL;
}

struct reel_error *reel_streams_open(struct reel_capture *capture, int thread, bool is_bystander)
{
	// The tracker comes last: a child whose FORK we see has then inherited every event.
	const struct reel_rings *rings = &capture->rings;
	for (size_t i = 0; i < rings->list.count; i++)
		REEL_TRY(open_in_ring(capture, rings->list.items[(i + rings->task_ring_count) % rings->list.count],
				      thread, is_bystander));
	for (size_t i = 0; i < rings->task_ring_count && (thread == REEL_ALL_THREADS || !capture->plan.waits_for_exec);
	     i++) {
		const struct reel_ring_state *ring = rings->list.items[i];
		const struct reel_stream *tracker = ring->streams.count ? reel_vec_last(&ring->streams) : NULL;
		if (tracker && tracker->thread == thread && tracker->fd >= 0 &&
		    ioctl(tracker->fd, PERF_EVENT_IOC_ENABLE, 0))
			return reel_error_system(errno, "cannot start to track tasks");
	}
	return NULL;
}

static struct reel_error *switch_stream(const struct reel_stream *stream, bool on)
{
	if (stream->fd >= 0 && ioctl(stream->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0))
		return reel_error_system(errno, "cannot %s %s", on ? "enable" : "disable", stream->spec->name);
	return NULL;
}

struct reel_error *reel_streams_enable(struct reel_capture *capture, struct reel_spec *spec, bool on)
{
	spec->enabled = on;
	REEL_EACH(ring, &capture->rings.list)
		REEL_EACH(stream, &(*ring)->streams)
			if (stream->spec == spec)
				REEL_TRY(switch_stream(stream, on));
	return NULL;
}

struct reel_error *reel_streams_add_site(struct reel_capture *capture, struct reel_spec *spec,
					 const struct reel_probe_site *site)
{
	const struct reel_stream stream = { .spec = spec, .fd = -1, .thread = REEL_ALL_THREADS, .site = site };
	REEL_TRY(reel_streams_reserve(capture->rings.list.count));
	for (size_t i = capture->rings.task_ring_count; i < capture->rings.list.count; i++) {
		struct reel_ring_state *ring = capture->rings.list.items[i];
		pthread_mutex_lock(&ring->lock);
		struct reel_error *error = reel_vec_push(&ring->streams, stream) ? NULL : reel_error_nomem();
		if (!error && reel_ranges_has(&capture->machine->online, ring->ring.cpu))
			error = open_stream(capture, ring, reel_vec_last(&ring->streams));
		pthread_mutex_unlock(&ring->lock);
		REEL_TRY(error);
		REEL_TRY(switch_stream(reel_vec_last(&ring->streams), spec->enabled));
	}
	return NULL;
}

int reel_stream_detach(struct reel_ring_state *ring, struct reel_stream *stream)
{
	pthread_mutex_lock(&ring->lock);
	struct reel_counter_value reading;
	if (reel_stream_read(stream, &reading)) {
		stream->closed_count = reading.value;
		ring->lost_closed += reading.lost;
	}
	int fd = reel_take_fd(&stream->fd);
	pthread_mutex_unlock(&ring->lock);
	return fd;
}

void reel_streams_retire(struct reel_ring_state *ring)
{
	// Closing can take long, so it is done once a drain no longer waits for the lock.
	REEL_EACH(stream, &ring->streams) {
		int fd = stream->thread == REEL_ALL_THREADS ? reel_stream_detach(ring, stream) : -1;
		reel_auto_close(&fd);
	}
}

void reel_streams_retire_cgroup(struct reel_capture *capture, const struct reel_spec *spec)
{
	REEL_EACH(ring, &capture->rings.list)
		REEL_EACH(stream, &(*ring)->streams) {
			int fd = leader_of(*ring, stream)->spec == spec ? reel_stream_detach(*ring, stream) : -1;
			reel_auto_close(&fd);
		}
}

struct reel_error *reel_streams_reopen(struct reel_capture *capture, struct reel_ring_state *ring)
{
	const uint64_t max_frequency = reel_kernel_setting("perf_event_max_sample_rate", INT32_MAX);
	REEL_EACH(stream, &ring->streams) {
		if (stream->thread != REEL_ALL_THREADS || stream->fd >= 0 || stream->is_retired ||
		    stream->spec->left_out)
			continue;
		// The kernel lowers its limit by itself when sampling takes too long.
		struct reel_attr *attr = &stream->spec->attr;
		if (reel_attr_has(attr, REEL_ATTR_FREQ) && attr->sample_period > max_frequency)
			attr->sample_period = max_frequency;
		pthread_mutex_lock(&ring->lock);
		struct reel_error *error = open_stream(capture, ring, stream);
		pthread_mutex_unlock(&ring->lock);
		REEL_TRY(error);
		REEL_TRY(switch_stream(stream, stream->spec->enabled));
	}
	return NULL;
}
