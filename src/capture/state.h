/* The state of a session (struct reel_capture), shared by the files that open, poll and describe it. */
#pragma once

#include "capture/command.h"
#include "capture/plan.h"
#include "capture/rings.h"

struct reel_capture {
	const struct reel_observer *observer; // Borrowed.
	struct reel_machine *machine;	      // Owned.
	struct reel_abilities abilities;
	struct reel_plan plan;
	struct reel_record_clock clock;
	struct reel_rings rings;
	struct reel_meta *meta;		 // Owned.
	struct reel_meta *ring_meta;	 // Owned, or NULL.
	struct reel_probe_watch *probes; // Owned; NULL without probes.
	struct reel_child *child;	 // Owned, or NULL.

	struct reel_ranges pids, tids;	// Those that the options named.
	struct reel_ranges sample_cpus; // The recorded ones.
	bool start_disabled, stopped;
	_Atomic bool is_held;  // The command has yet to be executed.
	uint64_t opened_ticks; // When the session began, as /proc gives a task's start.

	uint64_t device_changes, cpus_checked_at; // What the last look at the CPUs saw, and when that was.
	bool cpu_is_due;			  // One is listed as online, but could not be opened yet.
};

/* streams.c */

/** Raises the limit on descriptors so that `count` more can be opened, or says what is needed. */
struct reel_error *reel_streams_reserve(uint64_t count);
/** Opens, disabled, what is opened for one thread or for REEL_ALL_THREADS. A thread that is gone is no error. */
struct reel_error *reel_streams_open(struct reel_capture *capture, int thread, bool is_bystander);
/** Turns the streams of a spec on or off. */
struct reel_error *reel_streams_enable(struct reel_capture *capture, struct reel_spec *spec, bool on);
/** Opens a further site of a probe on every CPU, while the rings are being drained. */
struct reel_error *reel_streams_add_site(struct reel_capture *capture, struct reel_spec *spec,
					 const struct reel_probe_site *site);
/** Notes the stream's last counts, and gives the caller its descriptor, which may be -1, to close. */
int reel_stream_detach(struct reel_ring_state *ring, struct reel_stream *stream);
/** Closes the ring's streams for all threads, which the kernel has detached, or opens them again. */
void reel_streams_retire(struct reel_ring_state *ring);
struct reel_error *reel_streams_reopen(struct reel_capture *capture, struct reel_ring_state *ring);
/** Closes the streams that are tied to the spec's cgroup: its own, and those of a group that it leads. */
void reel_streams_retire_cgroup(struct reel_capture *capture, const struct reel_spec *spec);

/* cgroup_watch.c */

/** Moves the events of each cgroup that was removed and made again to the new one. */
struct reel_error *reel_cgroups_poll(struct reel_capture *capture);

/* refusals.c */

/** Changes a spec that the kernel refused into one that it may take. False if there is nothing left to try. */
bool reel_refusal_adapt(struct reel_capture *capture, struct reel_spec *spec, int errnum);
struct reel_error *reel_refusal_explain(const struct reel_capture *capture, const struct reel_spec *spec, int thread,
					int errnum);

/* attach.c */

/** Opens every event on the target, and starts to track it. */
struct reel_error *reel_capture_attach(struct reel_capture *capture);
/** Whether the pids and tids, and all that they started, are gone. */
bool reel_capture_attached_are_gone(struct reel_capture *capture);

/* header.c */

/** Makes the meta, and gives each stream its stable id. */
struct reel_error *reel_capture_build_meta(struct reel_capture *capture);
