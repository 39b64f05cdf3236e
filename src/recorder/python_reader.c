#include "recorder/python_reader.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/units.h"
#include "os/parallel.h"

/** Frames that are read later than this after their sample are dropped. */
#define MAX_DELAY REEL_MS(1)
/** With no sample of Python for this long, the signals are turned off. */
#define MAX_QUIET REEL_SECONDS(60)
/** Each signal costs the sampled task a little. With more in a period than this, looking on a timer costs less. */
#define MAX_SIGNALS 500
#define COUNTING_PERIOD REEL_MS(100)
#define TIMER_INTERVAL REEL_US(500)
/** Turning signals on or off takes a call for each descriptor, so it is done at most this often. */
#define SWITCH_INTERVAL REEL_SECONDS(5)
#define TIME_SLICE REEL_US(300)

enum { READER_NICE = -10 };

enum mode { MODE_ASLEEP, MODE_SIGNALS, MODE_TIMER };

struct reel_python_reader {
	struct reel_capture *capture;	   // Borrowed.
	struct reel_python_stacks *stacks; // Borrowed.
	unsigned realtime_priority;
	pthread_t thread;
	atomic_bool is_needed, is_stopping;

	/* The thread's own. Times are on CLOCK_MONOTONIC. */
	enum mode mode;
	uint64_t switched_at, needed_at;
	uint64_t counted_since, count;
	struct reel_new_samples samples;
};

static void wake(void *context)
{
	struct reel_python_reader *reader = context;
	if (!atomic_exchange(&reader->is_needed, true))
		pthread_kill(reader->thread, SIGIO);
}

static void switch_to(struct reel_python_reader *reader, enum mode mode, uint64_t now)
{
	reel_capture_signal_samples(reader->capture, mode == MODE_SIGNALS ? gettid() : 0);
	reader->mode = mode;
	reader->switched_at = now;
}

static void choose_mode(struct reel_python_reader *reader, uint64_t now)
{
	bool may_switch = now - reader->switched_at > SWITCH_INTERVAL;
	// While signals are on, a need can mean that a new descriptor lacks them.
	if (atomic_load(&reader->is_needed) && (reader->mode == MODE_ASLEEP || may_switch)) {
		atomic_store(&reader->is_needed, false);
		reader->needed_at = now;
		if (reader->mode != MODE_TIMER)
			switch_to(reader, MODE_SIGNALS, now);
	}
	if (reader->mode != MODE_ASLEEP && now - reader->needed_at > MAX_QUIET)
		switch_to(reader, MODE_ASLEEP, now);
	else if (reader->mode == MODE_SIGNALS && reader->count > MAX_SIGNALS)
		switch_to(reader, MODE_TIMER, now);
	if (now - reader->counted_since < COUNTING_PERIOD)
		return;
	if (reader->mode == MODE_TIMER && may_switch && reader->count < MAX_SIGNALS / 2)
		switch_to(reader, MODE_SIGNALS, now);
	reader->counted_since = now;
	reader->count = 0;
}

static void read_new_samples(struct reel_python_reader *reader)
{
	reel_capture_peek(reader->capture, &reader->samples);
	reader->count += reader->samples.list.count;
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC), record_now = reel_capture_now(reader->capture);
	// The latest first, and for a run of one thread's samples only the last: it has moved on from the others.
	for (size_t i = reader->samples.list.count; i--;) {
		const struct reel_new_sample *sample = &reader->samples.list.items[i];
		uint64_t age = reel_sub_saturating(record_now, sample->time);
		if ((i + 1 < reader->samples.list.count && sample[1].tid == sample->tid) || age > MAX_DELAY ||
		    !reel_python_stacks_has(reader->stacks, sample->pid))
			continue;
		reader->needed_at = now;
		reel_python_stacks_read_ahead(reader->stacks, sample->pid, sample->tid, sample->time,
					      now - age + MAX_DELAY);
	}
}

/** With a short time slice, a thread takes the CPU as soon as it wakes. Kernels before 6.12 ignore the request. */
static void ask_to_run_promptly(unsigned realtime_priority)
{
	const struct sched_param realtime = { .sched_priority = (int)realtime_priority };
	if (realtime_priority && !pthread_setschedparam(pthread_self(), SCHED_FIFO, &realtime))
		return;
	// On Linux these concern the calling thread alone. A nice value or a policy that the user chose is kept.
	if (getpriority(PRIO_PROCESS, 0) == 0)
		setpriority(PRIO_PROCESS, 0, READER_NICE);
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t slice, deadline, period;
	} request = { sizeof request, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0), .slice = TIME_SLICE };
	if (sched_getscheduler(0) == SCHED_OTHER)
		syscall(SYS_sched_setattr, 0, &request, 0);
}

static void *run(void *argument)
{
	struct reel_python_reader *reader = argument;
	pthread_setname_np(pthread_self(), "reel-python");
	ask_to_run_promptly(reader->realtime_priority);
	// The signal is sent to this thread alone, which blocks it as all of ours do. So no handler is involved.
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGIO);
	while (!atomic_load(&reader->is_stopping)) {
		const struct timespec limit = { reader->mode != MODE_TIMER,
						reader->mode == MODE_TIMER ? TIMER_INTERVAL : 0 };
		sigtimedwait(&signals, NULL,
			     reader->mode == MODE_ASLEEP && !atomic_load(&reader->is_needed) ? NULL : &limit);
		if (reader->mode != MODE_ASLEEP)
			read_new_samples(reader);
		choose_mode(reader, reel_clock_now(CLOCK_MONOTONIC));
	}
	if (reader->mode == MODE_SIGNALS)
		reel_capture_signal_samples(reader->capture, 0);
	return NULL;
}

struct reel_error *reel_python_reader_start(struct reel_capture *capture, struct reel_python_stacks *stacks,
					    unsigned realtime_priority, struct reel_python_reader **reader)
{
	REEL_AUTO_FREE struct reel_python_reader *made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made);
	made->capture = capture;
	made->stacks = stacks;
	made->realtime_priority = realtime_priority;
	REEL_TRY(reel_thread_start(&made->thread, run, made));
	reel_python_stacks_on_need(stacks, wake, made);
	*reader = REEL_TAKE(made);
	return NULL;
}

void reel_python_reader_free(struct reel_python_reader *reader)
{
	if (!reader)
		return;
	reel_python_stacks_on_need(reader->stacks, NULL, NULL);
	atomic_store(&reader->is_stopping, true);
	pthread_kill(reader->thread, SIGIO);
	pthread_join(reader->thread, NULL);
	reel_vec_release(&reader->samples.list);
	reel_vec_release(&reader->samples.seen);
	free(reader);
}
