#include "capture/probe_events.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#define GROUP_PREFIX "perfreel_"
#define MAX_ACTIVE_CALLS 4096 // The most that the kernel allows. Its default is about two for each CPU.

static const char *const file_names[] = { "uprobe_events", "kprobe_events" };

/** O_TRUNC would remove everybody's definitions. */
static int open_definitions(int tracefs, bool in_kernel)
{
	return openat(tracefs, file_names[in_kernel], O_WRONLY | O_APPEND | O_CLOEXEC);
}

static struct flock lock_on(uint32_t token)
{
	return (struct flock){ .l_type = F_WRLCK, .l_start = token, .l_len = 1 };
}

REEL_PRINTF(2, 3) static bool write_line(int fd, const char *format, ...)
{
	REEL_LOCAL(reel_buffer) line = { 0 };
	va_list arguments;
	va_start(arguments, format);
	reel_buffer_vprintf(&line, format, arguments);
	va_end(arguments);
	errno = ENOMEM;
	return !line.failed && write(fd, line.data, line.size) == (ssize_t)line.size;
}

/** The kernel's statistics leave out the group, so the name repeats the token. */
static struct reel_label name_of(const struct reel_probe_events *events, const struct reel_probe_event *event)
{
	struct reel_label name;
	snprintf(name.text, sizeof name.text, "%c%" PRIu32 "_%" PRIx32, file_names[event->in_kernel][0], event->number,
		 events->token);
	return name;
}

struct reel_error *reel_probe_events_open(struct reel_probe_events *events, struct reel_machine *machine,
					  bool in_kernel)
{
	REEL_AUTO(reel_error) no_tracefs = reel_machine_need_tracefs(machine);
	if (no_tracefs && geteuid()) // The remedy for tracepoints, a tracefs that others can read, would not help.
		return reel_error_remedy(reel_error_system(EACCES, "probes are defined in tracefs"), "run as root");
	REEL_TRY(REEL_TAKE(no_tracefs));
	if (!*events->group.text) {
		*events = (struct reel_probe_events){ .tracefs = machine->tracefs, .files = { -1, -1 } };
		if (getrandom(&events->token, sizeof events->token, GRND_NONBLOCK) < 0)
			events->token = (uint32_t)reel_clock_now(CLOCK_MONOTONIC);
		events->token &= INT32_MAX;
		snprintf(events->group.text, sizeof events->group.text, GROUP_PREFIX "%d_%" PRIx32, getpid(),
			 events->token);
	}
	if (events->files[in_kernel] >= 0)
		return NULL;
	struct flock lock = lock_on(events->token);
	events->files[in_kernel] = open_definitions(machine->tracefs, in_kernel);
	if (events->files[in_kernel] >= 0 && !fcntl(events->files[in_kernel], F_OFD_SETLK, &lock))
		return NULL;
	if (errno == ENOENT)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "this kernel has none; it must be built with CONFIG_%cPROBE_EVENTS",
				      in_kernel ? 'K' : 'U');
	return reel_error_remedy(reel_error_system(errno, "cannot write to %s in tracefs", file_names[in_kernel]),
				 "run as root, with /sys/kernel/tracing writable");
}

struct reel_error *reel_probe_event_define(struct reel_probe_events *events, bool on_return, const char *place,
					   struct reel_probe_event *event)
{
	event->number = ++events->count;
	const struct reel_label name = name_of(events, event);
	int fd = events->files[event->in_kernel];
	if (!(on_return ? write_line(fd, "r%d:%s/%s %s\n", MAX_ACTIVE_CALLS, events->group.text, name.text, place) :
			  write_line(fd, "p:%s/%s %s\n", events->group.text, name.text, place))) {
		event->number = 0;
		return reel_error_remedy(
			reel_error_system(errno, "the kernel refuses it"), "%s",
			event->in_kernel ?
				"it must be one function in /proc/kallsyms that the kernel allows to be probed, "
				"at the start of an instruction" :
				"arguments and semaphores take Linux 4.20 or later");
	}
	REEL_LOCAL(reel_buffer) text = { 0 };
	const char *format =
		reel_pseudo_text(&text, events->tracefs, "events/%s/%s/format", events->group.text, name.text);
	const char *id = format ? reel_pseudo_field(format, "ID") : NULL;
	if (!id)
		return reel_error_system(format ? EINVAL : errno, "cannot read its format");
	const char *first = strstr(format, " v0;\toffset:");
	event->id = strtoull(id, NULL, 10);
	event->first_value = first ? strtoul(strchr(first, ':') + 1, NULL, 10) : 0;
	return NULL;
}

void reel_probe_event_remove(const struct reel_probe_events *events, struct reel_probe_event *event)
{
	if (event->number)
		write_line(events->files[event->in_kernel], "-:%s/%s\n", events->group.text,
			   name_of(events, event).text);
	event->number = 0;
}

uint64_t reel_probe_event_misses(const struct reel_probe_events *events, const struct reel_probe_event *event,
				 const char *profile)
{
	// "  NAME HITS MISSES"
	char word[sizeof(struct reel_label) + 2], *misses;
	snprintf(word, sizeof word, " %s ", name_of(events, event).text);
	const char *line = strstr(profile, word);
	if (!line)
		return 0;
	(void)strtoull(line + strlen(word), &misses, 10);
	return strtoull(misses, NULL, 10);
}

void reel_probe_events_release(struct reel_probe_events *events)
{
	for (size_t i = 0; *events->group.text && i < REEL_COUNT(events->files); i++)
		reel_auto_close(&events->files[i]);
	*events = (struct reel_probe_events){ 0 };
}

static void sweep_group(int tracefs, const char *group, bool in_kernel)
{
	REEL_LOCAL(reel_names) events = { 0 };
	REEL_AUTO_CLOSE int fd = open_definitions(tracefs, in_kernel);
	struct flock lock = lock_on((uint32_t)strtoul(strrchr(group, '_') + 1, NULL, 16));
	// The lock is taken before the first definition, so it is looked at after the listing.
	if (fd < 0 || !reel_pseudo_list(&events, tracefs, "events/%s", group) || fcntl(fd, F_OFD_GETLK, &lock) ||
	    lock.l_type != F_UNLCK)
		return;
	REEL_EACH(event, &events.names)
		if (**event == file_names[in_kernel][0])
			write_line(fd, "-:%s/%s\n", group, *event);
}

void reel_probe_events_sweep(struct reel_machine *machine)
{
	REEL_LOCAL(reel_names) groups = { 0 };
	if (geteuid())
		return;
	REEL_AUTO(reel_error) no_tracefs = reel_machine_need_tracefs(machine);
	if (no_tracefs || !reel_pseudo_list(&groups, machine->tracefs, "events"))
		return;
	REEL_EACH(group, &groups.names)
		for (int in_kernel = 0; in_kernel <= 1 && !strncmp(*group, GROUP_PREFIX, strlen(GROUP_PREFIX));
		     in_kernel++)
			sweep_group(machine->tracefs, *group, in_kernel);
}
