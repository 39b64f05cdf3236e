/* What a session does now and then: follow CPUs and cgroups that leave and return, look after its probes, and forget
 * threads that are long gone. */
#include "capture/probe_watch.h"
#include "capture/session.h"
#include "capture/state.h"

#define MEMBER_MEMORY REEL_SECONDS(5)
#define CPU_CHECK_INTERVAL REEL_SECONDS(10) // A suspend takes CPUs offline without announcing it.

static void forget_members(struct reel_capture *capture)
{
	struct reel_rings *rings = &capture->rings;
	if (!rings->tracks_members)
		return;
	// A sample that still waits in a ring needs its thread, however old it is.
	uint64_t oldest = reel_capture_now(capture);
	REEL_EACH(ring, &rings->list)
		if (reel_ring_pending(&(*ring)->ring))
			oldest = REEL_MIN(oldest, (*ring)->emptied_at);
	reel_rings_lock_members(rings);
	reel_members_forget(&rings->members, reel_sub_saturating(oldest, MEMBER_MEMORY));
	reel_rings_unlock_members(rings);
}

/** The kernel silently detaches the events of a CPU that goes offline. The sign is that their enabled time stops. */
static bool is_detached(const struct reel_stream *witness)
{
	struct reel_counter_value first, later;
	if (!reel_stream_read(witness, &first))
		return true;
	// A coarse clock can give the same time twice.
	for (int attempt = 0; attempt < 3; attempt++) {
		if (!reel_stream_read(witness, &later) || later.time_enabled != first.time_enabled)
			return false;
		nanosleep(&(struct timespec){ .tv_nsec = REEL_MS(4) }, NULL);
	}
	return true;
}

static const struct reel_stream *find_witness(const struct reel_ring_state *task_ring)
{
	REEL_EACH(stream, &task_ring->streams)
		if (stream->thread == REEL_ALL_THREADS && !stream->spec->left_out)
			return stream;
	return NULL;
}

static struct reel_error *check_cpu(struct reel_capture *capture, struct reel_ring_state *task_ring, bool *gap)
{
	const struct reel_stream *witness = find_witness(task_ring);
	uint32_t cpu = task_ring->ring.cpu;
	bool online = reel_ranges_has(&capture->machine->online, cpu), was_open = witness && witness->fd >= 0;
	if (!witness || (was_open ? online && !is_detached(witness) : !online))
		return NULL;
	REEL_EACH(ring, &capture->rings.list) {
		if ((*ring)->ring.cpu != cpu)
			continue;
		reel_streams_retire(*ring);
		struct reel_error *error = online ? reel_streams_reopen(capture, *ring) : NULL;
		if (error)
			return reel_error_context(error, "CPU %u is back", cpu);
	}
	*gap |= witness->fd >= 0 && capture->plan.cpu_wide;
	if (witness->fd >= 0)
		reel_note(capture->observer, "CPU %u is back online, and is recorded again", cpu);
	else if (was_open)
		reel_note(capture->observer, "CPU %u went offline", cpu);
	return NULL;
}

/** Looking at a CPU interrupts it, so that is done only after some device has changed, and otherwise rarely. */
static bool cpus_may_have_changed(struct reel_capture *capture)
{
	int64_t changes = 0;
	reel_pseudo_number(&changes, capture->machine->sysfs, "kernel/uevent_seqnum");
	uint64_t now = reel_clock_now(CLOCK_BOOTTIME);
	if ((uint64_t)changes == capture->device_changes && !capture->cpu_is_due &&
	    now - capture->cpus_checked_at < CPU_CHECK_INTERVAL)
		return false;
	capture->device_changes = changes;
	capture->cpus_checked_at = now;
	capture->cpu_is_due = false;
	return true;
}

struct reel_error *reel_capture_poll(struct reel_capture *capture, bool *gap)
{
	*gap = false;
	reel_record_clock_follow(&capture->clock, capture->machine);
	forget_members(capture);
	if (capture->stopped)
		return NULL;
	REEL_TRY(reel_cgroups_poll(capture));
	REEL_TRY(reel_probes_poll(capture));
	if (!capture->plan.has_witness || !cpus_may_have_changed(capture))
		return NULL;
	REEL_TRY(reel_machine_find_online(capture->machine));
	for (size_t i = 0; i < capture->rings.task_ring_count; i++)
		REEL_TRY(check_cpu(capture, capture->rings.list.items[i], gap));
	return NULL;
}
