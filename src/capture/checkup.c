#include "capture/checkup.h"

#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "capture/plan.h"
#include "capture/probe_events.h"
#include "capture/session.h"
#include "elf/kallsyms.h"

#define DESCRIPTORS_A_CPU 16 // Rings, the tracker and a dozen events.

struct patient {
	struct reel_machine *machine; // Borrowed.
	struct reel_abilities abilities;
	struct reel_buffer notes;
};

static void keep_note(void *notes, const char *message)
{
	reel_buffer_printf(notes, "%s\n", message);
}

/** Opens the event on this process as `record` would, and keeps the notes. */
static struct reel_error *try_event(struct patient *patient, const char *text, bool with_usual_rings)
{
	char pid[16];
	snprintf(pid, sizeof pid, "%d", getpid());
	patient->notes.size = 0;
	const struct reel_capture_options options = {
		.events = &(struct reel_event_request){ .text = text },
		.event_count = 1,
		.pids = pid,
		.ring_size = with_usual_rings ? 0 : sysconf(_SC_PAGESIZE),
		.observer = &(struct reel_observer){ .note = keep_note, .context = &patient->notes },
	};
	REEL_AUTO(reel_capture) capture = NULL;
	return reel_capture_open(&options, &capture);
}

/** Turns the note that has `words` in it into a problem. */
static struct reel_error *noted(struct patient *patient, const char *words)
{
	const char *notes = reel_buffer_string(&patient->notes), *line = strstr(notes, words);
	while (line && line > notes && line[-1] != '\n')
		line--;
	return line ? reel_error_new(REEL_ERR_UNSUPPORTED, "%.*s", (int)strcspn(line, "\n"), line) : NULL;
}

static struct reel_error *check_own_processes(struct patient *patient)
{
	return try_event(patient, "cpu-clock:u", false);
}

static struct reel_error *check_kernel_mode(struct patient *patient)
{
	return try_event(patient, "cpu-clock:k", false);
}

static struct reel_error *check_all_cpus(struct patient *patient)
{
	const struct reel_attr quiet = reel_abilities_quiet_attr(&patient->abilities);
	int errnum = reel_machine_try(patient->machine, &quiet, true);
	return errnum ? reel_paranoid_remedy(reel_error_system(errnum, "cannot open an event for all tasks"), 0) : NULL;
}

static struct reel_error *check_hardware(struct patient *patient)
{
	REEL_AUTO(reel_error) error = try_event(patient, "cycles:u", false);
	if (!error || error->errnum == EACCES || error->errnum == EPERM)
		return REEL_TAKE(error);
	return reel_error_new(
		REEL_ERR_UNSUPPORTED,
		"cycles cannot be sampled, so the default event is cpu-clock; a virtual machine needs its PMU passed through");
}

static struct reel_error *check_tracepoints(struct patient *patient)
{
	return try_event(patient, "sched:sched_switch", false);
}

static struct reel_error *check_probes(const struct patient *patient, bool in_kernel)
{
	REEL_LOCAL(reel_probe_events) events = { 0 };
	return reel_probe_events_open(&events, patient->machine, in_kernel);
}

static struct reel_error *check_uprobes(struct patient *patient)
{
	return check_probes(patient, false);
}

static struct reel_error *check_kprobes(struct patient *patient)
{
	return check_probes(patient, true);
}

static struct reel_error *check_kernel_symbols(struct patient *patient)
{
	(void)patient;
	REEL_LOCAL(reel_kallsyms_reader) kallsyms = { 0 };
	struct reel_error *error = reel_kallsyms_reader_open(&kallsyms);
	if (error)
		return reel_error_remedy(error, "it takes a kernel with CONFIG_KALLSYMS");
	// The first symbols may be offsets into per-CPU data, which start at 0. Code never lies there.
	for (struct reel_kallsyms_line line; reel_kallsyms_reader_next(&kallsyms, &line);) {
		if (line.address)
			return NULL;
		if (line.type == 'T')
			break;
	}
	return reel_error_new(
		REEL_ERR_UNSUPPORTED,
		"the kernel hides its addresses; run as root or with CAP_SYSLOG, and with kernel.kptr_restrict below 2");
}

static struct reel_error *check_scheduler_statistics(struct patient *patient)
{
	(void)patient;
	int64_t setting = reel_kernel_setting("sched_schedstats", -1);
	if (setting > 0)
		return NULL;
	return reel_error_new(REEL_ERR_UNSUPPORTED, "%s; --span offcpu does without them",
			      setting ? "this kernel lacks CONFIG_SCHEDSTATS" :
					"they are off until root runs 'sysctl kernel.sched_schedstats=1'");
}

static struct reel_error *check_locked_memory(struct patient *patient)
{
	REEL_TRY(try_event(patient, "page-faults/period=1/u", true));
	return noted(patient, "locked memory");
}

static struct reel_error *check_descriptors(struct patient *patient)
{
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);
	unsigned long long wanted = reel_ranges_count(&patient->machine->present) * DESCRIPTORS_A_CPU;
	if (limit.rlim_max >= wanted)
		return NULL;
	return reel_error_new(REEL_ERR_LIMIT,
			      "the hard limit of %llu is low for this many CPUs; raise it with 'ulimit -n %llu'",
			      (unsigned long long)limit.rlim_max, wanted);
}

static struct reel_error *check_kernel_features(struct patient *patient)
{
	REEL_TRY(try_event(patient, "cpu-clock:u", false));
	return noted(patient, "too old");
}

static struct reel_error *check_pid_namespace(struct patient *patient)
{
	(void)patient;
	if (!reel_proc_is_ours())
		return reel_error_new(
			REEL_ERR_UNSUPPORTED,
			"/proc is not that of this pid namespace; mount it with 'mount -t proc proc /proc'");
	if (!reel_in_first_pid_namespace())
		return reel_error_new(
			REEL_ERR_UNSUPPORTED,
			"tasks outside this pid namespace appear as pid 0; run on the host, or share its pid namespace");
	return NULL;
}

static const struct {
	const char *key, *subject;
	struct reel_error *(*check)(struct patient *patient);
} checks[] = {
	{ "own_processes", "your own processes", check_own_processes },
	{ "kernel_mode", "their time and stacks in the kernel", check_kernel_mode },
	{ "all_cpus", "all tasks (-a, -C, -G)", check_all_cpus },
	{ "hardware", "hardware counters", check_hardware },
	{ "tracepoints", "tracepoints, and the spans made of them", check_tracepoints },
	{ "uprobes", "uprobe:, uretprobe: and usdt:", check_uprobes },
	{ "kprobes", "kprobe: and kretprobe:", check_kprobes },
	{ "kernel_symbols", "names of kernel functions", check_kernel_symbols },
	{ "schedstats", "scheduler statistics (--span sched-stat)", check_scheduler_statistics },
	{ "locked_memory", "rings of full size", check_locked_memory },
	{ "descriptors", "enough descriptors", check_descriptors },
	{ "kernel_features", "all the kernel features that perfreel uses", check_kernel_features },
	{ "pid_namespace", "names of all tasks", check_pid_namespace },
};

struct reel_error *reel_checkup_run(void (*visit)(void *context, const struct reel_finding *finding), void *context)
{
	REEL_AUTO(reel_machine) machine = NULL;
	REEL_TRY(reel_machine_new(NULL, &machine));
	struct patient patient = { .machine = machine };
	REEL_AUTO(reel_error) forbidden = reel_abilities_find(machine, &patient.abilities);
	for (size_t i = 0; i < REEL_COUNT(checks); i++) {
		REEL_AUTO(reel_error) problem = forbidden ? NULL : checks[i].check(&patient);
		const char *text = forbidden ? (i ? "no event can be opened" : forbidden->message) :
				   problem   ? problem->message :
					       NULL;
		visit(context, &(struct reel_finding){ checks[i].key, checks[i].subject, text });
	}
	reel_buffer_release(&patient.notes);
	return NULL;
}
