#include "recorder/source.h"

#include <sys/wait.h>

static const struct reel_ring *ring(struct reel_ring_source *source, size_t index)
{
	return reel_capture_ring(source->capture, index);
}

static void drain(struct reel_ring_source *source, size_t index, uint8_t *out, size_t room,
		  struct reel_drained *drained)
{
	reel_ring_drain(reel_capture_ring(source->capture, index), out, room, drained);
}

static uint64_t now(struct reel_ring_source *source)
{
	return reel_capture_now(source->capture);
}

static struct reel_error *describe(struct reel_ring_source *source, uint64_t time, bool with_kernel,
				   struct reel_buffer *out)
{
	if (with_kernel)
		REEL_TRY(reel_capture_describe_kernel(source->capture, time, out));
	return reel_capture_describe_tasks(source->capture, time, out);
}

static struct reel_error *start(struct reel_ring_source *source)
{
	return reel_capture_start(source->capture);
}

static struct reel_error *enable(struct reel_ring_source *source, const char *event, bool on)
{
	return reel_capture_enable(source->capture, event, on);
}

static struct reel_error *poll_cpus(struct reel_ring_source *source, bool *gap)
{
	return reel_capture_poll(source->capture, gap);
}

static void check_target(struct reel_ring_source *source, struct reel_target_state *state)
{
	int pid = reel_capture_command_pid(source->capture);
	if (!pid) {
		state->is_finished = reel_capture_finished(source->capture);
		return;
	}
	// Looks before reaping, since an exit status of 139 and a death by signal 11 must stay apart.
	siginfo_t child = { 0 };
	bool is_ours = waitid(P_PID, (id_t)pid, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
	if (is_ours && !child.si_pid) {
		state->is_finished = reel_capture_is_deserted(source->capture);
		return;
	}
	int status;
	state->is_finished = reel_capture_reap(source->capture, false, &status);
	state->has_status = is_ours;
	state->wait_status = child.si_code == CLD_EXITED ? W_EXITCODE(child.si_status, 0) : child.si_status;
	if (child.si_code == CLD_DUMPED)
		state->wait_status |= WCOREFLAG;
}

static void stop(struct reel_ring_source *source)
{
	reel_capture_stop(source->capture);
}

struct reel_ring_source reel_ring_source_from_capture(struct reel_capture *capture)
{
	static const struct reel_ring_source_calls calls = {
		.ring = ring,
		.drain = drain,
		.now = now,
		.describe = describe,
		.start = start,
		.enable = enable,
		.poll = poll_cpus,
		.check_target = check_target,
		.stop = stop,
	};
	return (struct reel_ring_source){
		.calls = &calls,
		.meta = reel_capture_meta(capture),
		.ring_meta = reel_capture_ring_meta(capture),
		.ring_count = reel_capture_ring_count(capture),
		.target_fd = reel_capture_command_fd(capture),
		.has_target = reel_capture_command_pid(capture) || !reel_capture_is_cpu_wide(capture),
		.ends_silently = reel_capture_is_attached(capture),
		.capture = capture,
	};
}
