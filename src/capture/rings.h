/* The inside of the rings: their memory, and the descriptors that write to them. */
#pragma once

#include <pthread.h>

#include "capture/clock.h"
#include "capture/members.h"
#include "capture/ring.h"
#include "capture/spec.h"

#define REEL_FIRST_EVENT_ID 1
#define REEL_ALL_THREADS (-1)

/** One spec on one CPU, for one thread or all. It keeps its place while its CPU is away. */
struct reel_stream {
	struct reel_spec *spec; // Borrowed.
	int fd;			// Owned; -1 while closed.
	int thread;
	const struct reel_probe_site *site; // Borrowed from the spec's probe; or NULL.
	bool is_retired;		    // Its probe has been taken out of that file, so it stays closed.
	bool is_bystander;		    // Tracks a thread that shares the target's maps, but is not recorded.
	uint64_t stable_id;
	uint64_t kernel_id, earlier_kernel_id;	 // A returning CPU gets a new descriptor, whose id differs and
	uint64_t count_base, earlier_count_base; // whose counter starts again. The base is what went before it.
	uint64_t closed_count;
};

struct reel_ring_state {
	struct reel_ring ring;
	struct reel_rings *all;		   // Borrowed; the owner.
	struct perf_event_mmap_page *page; // Owned mapping; the data follows it.
	const uint8_t *data;

	pthread_mutex_t lock; // Held by a drain, and by whoever changes the streams.
	REEL_VEC(struct reel_stream) streams;
	struct reel_table by_kernel_id; // To an index in streams.

	uint64_t scanned;		       // Of a task ring: members know all before this. Under the members' lock.
	uint64_t lost_in_records, lost_closed; // What the kernel's LOST records add up to; what closed streams counted.
	_Atomic uint64_t lost;
	_Atomic bool may_have_lost, was_full;
	_Atomic uint64_t emptied_at; // The time before the last drain that left nothing; kept only if it is needed.
	uint64_t last_stamp;	     // The latest time that we gave a record which had none.
};

/** Offsets that all events share. Those of a trailer count back from the record's end. */
struct reel_ring_layout {
	uint8_t id, tid, time, trailer_id;
	bool lacks_trailers;
};

struct reel_rings {
	REEL_VEC(struct reel_ring_state *) list; // Owned; task rings first.
	size_t task_ring_count;
	struct reel_ring_layout layout;
	const struct reel_record_clock *clock; // Borrowed.

	bool has_stack_copies; // Some streams are of specs that are unwound.
	bool tracks_members, follows_children;
	bool screens;		      // Some samples must be left out or rewritten.
	uint32_t excluded_pid;	      // Or 0.
	struct reel_table latecomers; // Threads opened one by one that may have inherited some events too.

	pthread_mutex_t members_lock;
	struct reel_members members;
	uint64_t target_since; // When the command was executed: before that, its process ran our code.
	struct reel_table bystander_ids;
};

struct reel_ring_wishes {
	const struct reel_ranges *task_cpus, *sample_cpus;
	size_t task_size, sample_size;
	const struct reel_attr *common;
	const struct reel_observer *observer;
};

/** `rings` starts zeroed. They are made smaller, with a note, if the locked memory does not suffice. */
struct reel_error *reel_rings_map(struct reel_rings *rings, const struct reel_machine *machine,
				  const struct reel_abilities *abilities, const struct reel_ring_wishes *wishes);
void reel_rings_release(struct reel_rings *rings);

/** Brings the members up to date with what waits in the task rings, and leaves their lock held. */
void reel_rings_lock_members(struct reel_rings *rings);
void reel_rings_unlock_members(struct reel_rings *rings);
/** The same for one task ring, under that lock. */
void reel_ring_scan_members(struct reel_ring_state *state);

/** What read(2) gives for a stream. Fields that its read_format lacks are 0. */
struct reel_counter_value {
	uint64_t value, time_enabled, id, lost;
};

bool reel_stream_read(const struct reel_stream *stream, struct reel_counter_value *reading);
