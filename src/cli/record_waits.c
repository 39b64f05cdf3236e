#include "cli/record_waits.h"

#include "capture/machine.h"
#include "cli/console.h"
#include "os/blocked_thread.h"
#include "os/proc.h"
#include "sched/events.h"

#define EXPLAIN_FREQUENCY 199 // A prime, so that it keeps step with no timer.
/** One switch in so many gets a stack. This too is a prime, so that each wait of a repeating pattern gets its turn. */
#define SAMPLED_SWITCHES "context-switches/period=199/"
/** Bit 0x10 of common_flags is set in a softirq, and the bits 0x48 in an interrupt on top of it. */
#define IN_SOFTIRQ "(common_flags & 0x10) && !(common_flags & 0x48)"

static bool is_asked_for(const struct reel_record_options *options, const char *word)
{
	REEL_EACH(request, &options->events)
		if (request->text && (strstr(request->text, word) || strstr(request->text, "sched:*")))
			return true;
	REEL_EACH(definition, &options->spans)
		if (strstr(*definition, word))
			return true;
	return false;
}

static bool may_trace_all_tasks(void)
{
	const struct reel_attr clock = { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK };
	REEL_AUTO(reel_machine) machine = NULL;
	REEL_AUTO(reel_error) error = reel_machine_new(NULL, &machine);
	error = error ?: reel_machine_need_tracefs(machine);
	if (error)
		return false;
	int cpu = (int)machine->online.ranges.items[0].first;
	REEL_AUTO_CLOSE int fd = machine->open(machine->context, &clock, -1, cpu, -1, 0);
	return fd >= 0;
}

static struct reel_error *plan_explain(struct reel_record_options *options)
{
	struct reel_capture_options *capture = &options->capture;
	if (capture->cpus)
		return reel_error_new(REEL_ERR_USAGE, "--explain follows threads from CPU to CPU; leave out -C");
	capture->stacks.mode = capture->stacks.mode ?: REEL_CALL_GRAPH_WHOLE;
	options->settings.compresses_when_tight = !options->settings.spool;
	if (!capture->frequency && !capture->period)
		capture->frequency = EXPLAIN_FREQUENCY;
	// Samples must stand for time, whatever else is recorded.
	const struct reel_event_request clock = { .text = "cpu-clock" };
	if (options->events.count && !options->events.items[0].text)
		options->events.items[0] = clock;
	else if (!is_asked_for(options, "-clock"))
		REEL_TRY_ALLOC(reel_vec_push(&options->events, clock));
	// Only switch records tell which tasks are in a cgroup, and only they are open to an ordinary user.
	bool is_privileged = may_trace_all_tasks();
	capture->switch_events |= capture->cgroups || !is_privileged;
	if (!is_privileged) {
		reel_note(reel_console(),
			  "only root sees who wakes a thread, so causes in other threads will be missing");
		return NULL;
	}

	// The scheduler's events cover all tasks: a chain of wake-ups can leave the target, and any task can hold its
	// CPU.
	const struct reel_event_request bare = { .stacks.mode = REEL_CALL_GRAPH_NONE,
						 .cpu_wide = true,
						 .implied = true };
	struct reel_event_request added[] = { bare, bare, bare, bare, { .text = SAMPLED_SWITCHES, .optional = true } };
	added[0].text = "sched:sched_switch";
	added[1].text = "sched:sched_wakeup_new";
	// Only its kernel stack tells whether a softirq delivers a local sender's packet, or hit a bystander.
	added[2].text = "sched:sched_waking";
	added[3].text = "sched:sched_waking/name=" REEL_SOFTIRQ_WAKING "/";
	added[3].stacks.mode = REEL_CALL_GRAPH_KERNEL;
	if (is_asked_for(options, "sched_waking")) {
		added[2].stacks = added[3].stacks;
		added[3].text = NULL;
	} else {
		added[2].filter = "!(" IN_SOFTIRQ ")";
		added[3].filter = IN_SOFTIRQ;
	}
	for (size_t i = 0; i < REEL_COUNT(added); i++)
		REEL_TRY_ALLOC(!added[i].text || reel_vec_push(&options->events, added[i]));
	return NULL;
}

struct reel_error *reel_record_plan(struct reel_record_options *options, struct reel_record_spans *spans)
{
	if (options->explain)
		REEL_TRY(plan_explain(options));
	REEL_TRY(reel_record_spans_plan(spans, options));
	if (options->explain || spans->needs.wait_kinds || (spans->needs.wait_stacks && !may_trace_all_tasks()))
		options->settings.interval = REEL_WAIT_INTERVAL;
	return NULL;
}

static bool has_running_thread(uint32_t pid)
{
	REEL_LOCAL(reel_proc_ids) tids = { 0 };
	REEL_LOCAL(reel_buffer) scratch = { 0 };
	struct reel_blocked_thread thread;
	reel_proc_threads(pid, &tids);
	REEL_EACH(tid, &tids.list)
		if (!reel_blocked_thread_read(pid, *tid, &thread, &scratch) && thread.state == 'R')
			return true;
	return false;
}

/** Events are fixed from the start, so a recording that is sure to have samples, or names its events, gets no notes. */
static bool may_be_hung(const struct reel_record_options *options)
{
	const struct reel_capture_options *asked = &options->capture;
	REEL_EACH(request, &options->events)
		if (request->text)
			return false;
	for (char *list = (char *)asked->pids; list && *list; list += strcspn(list, "0123456789"))
		if (has_running_thread((uint32_t)strtoul(list, &list, 10)))
			return false;
	return asked->pids || asked->tids;
}

struct reel_error *reel_record_waits_attach(const struct reel_record_options *options,
					    const struct reel_record_spans *spans, struct reel_capture *capture,
					    struct reel_recorder *recorder, struct reel_wait_watcher **watcher)
{
	const struct reel_capture_options *asked = &options->capture;
	bool has_switch_samples = reel_meta_find_event(reel_recorder_meta(recorder), "sched:sched_switch");
	bool is_continuous =
		options->explain || spans->needs.wait_kinds || (spans->needs.wait_stacks && !has_switch_samples);
	bool is_attached = asked->pids || asked->tids || asked->cgroups;
	bool is_last_resort = !is_continuous && !(is_attached && spans->needs.first_waits);
	// With -C, a thread that seems blocked may be running elsewhere.
	if (asked->cpus || (is_last_resort && !may_be_hung(options)))
		return NULL;
	struct reel_wait_watcher_options wanted = {
		.recorder = recorder,
		.settings = &options->settings,
		.capture = capture,
		.cgroups = asked->cgroups,
		.rules = { options->wait_rules.items, options->wait_rules.count },
		.reads_memory = asked->stacks.mode != REEL_CALL_GRAPH_FP && asked->stacks.mode != REEL_CALL_GRAPH_NONE,
		.is_continuous = is_continuous,
		.is_last_resort = is_last_resort,
		.notes_throttling = options->explain,
	};
	return reel_wait_watcher_new(&wanted, watcher);
}

void reel_record_waits_summarize(const struct reel_wait_watcher *watcher)
{
	uint64_t unread = watcher ? reel_wait_watcher_unread(watcher) : 0;
	if (unread)
		reel_note(reel_console(),
			  "%s long waits have no stack: too many came at once, or the recorder was held up",
			  reel_format_count(unread).text);
}
