#include "capture/machine.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/io.h"

#define FIRST_PID_NAMESPACE 0xeffffffcU // The kernel gives it this inode number.

int reel_kernel_open(void *context, const struct reel_attr *attr, int pid, int cpu, int group_fd, unsigned long flags)
{
	(void)context;
	REEL_LOCAL(reel_buffer) bytes = { 0 };
	reel_attr_encode(attr, reel_attr_shortest_size(attr), &bytes);
	if (bytes.failed) {
		errno = ENOMEM;
		return -1;
	}
	return (int)syscall(SYS_perf_event_open, bytes.data, pid, cpu, group_fd, flags);
}

struct reel_error *reel_machine_find_online(struct reel_machine *machine)
{
	reel_ranges_release(&machine->online);
	machine->online = (struct reel_ranges){ 0 };
	if (!reel_pseudo_cpus(&machine->online, machine->sysfs, "devices/system/cpu/online"))
		REEL_TRY_ALLOC(reel_ranges_add(&machine->online, 0, REEL_MAX(sysconf(_SC_NPROCESSORS_CONF), 1) - 1));
	return NULL;
}

struct reel_error *reel_machine_new(const struct reel_kernel *kernel, struct reel_machine **machine)
{
	const struct reel_kernel given = kernel ? *kernel : (struct reel_kernel){ 0 };
	REEL_AUTO(reel_machine) made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made);
	made->open = given.open ? given.open : reel_kernel_open;
	made->context = given.context;
	made->sysfs = open(given.sysfs ? given.sysfs : "/sys", O_PATH | O_DIRECTORY | O_CLOEXEC);
	made->tracefs = -1;
	if (given.tracefs)
		REEL_TRY_ALLOC(made->tracefs_path = strdup(given.tracefs));
	REEL_TRY(reel_machine_find_online(made));
	reel_pseudo_cpus(&made->present, made->sysfs, "devices/system/cpu/present");
	REEL_EACH(range, &made->online.ranges)
		REEL_TRY_ALLOC(reel_ranges_add(&made->present, range->first, range->last));
	if (!made->online.ranges.count)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "sysfs lists no CPU as online");
	*machine = REEL_TAKE(made);
	return NULL;
}

void reel_machine_free(struct reel_machine *machine)
{
	if (!machine)
		return;
	reel_auto_close(&machine->sysfs);
	reel_auto_close(&machine->tracefs);
	reel_ranges_release(&machine->present);
	reel_ranges_release(&machine->online);
	free(machine->tracefs_path);
	free(machine);
}

uint32_t reel_machine_node(const struct reel_machine *machine, uint32_t cpu)
{
	REEL_LOCAL(reel_names) list = { 0 };
	reel_pseudo_list(&list, machine->sysfs, "devices/system/cpu/cpu%u", cpu);
	REEL_EACH(name, &list.names)
		if (!strncmp(*name, "node", 4))
			return strtoul(*name + 4, NULL, 10);
	return 0;
}

bool reel_machine_build_id(const struct reel_machine *machine, const char *path, struct reel_build_id *id)
{
	REEL_LOCAL(reel_buffer) notes = { 0 };
	REEL_AUTO(reel_error) error = reel_io_slurp(machine->sysfs, path, REEL_MIB(1), &notes);
	return !error && reel_build_id_from_notes(notes.data, notes.size, false, id);
}

/** Takes over `fd`, and gives it back if it is the root of a tracefs that we may read. */
static int keep_if_tracefs(int fd)
{
	if (fd < 0 || !faccessat(fd, "events", R_OK | X_OK, AT_EACCESS))
		return fd;
	int errnum = errno;
	close(fd);
	errno = errnum;
	return -1;
}

static int open_tracefs(const char *path)
{
	return keep_if_tracefs(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

/** A mount that is attached nowhere, as Linux offers from 5.2 on. */
static int mount_detached(void)
{
#ifdef SYS_fsopen
	enum { CLOSE_ON_EXEC = 1, COMMAND_CREATE = 6 };
	REEL_AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", CLOSE_ON_EXEC);
	if (context >= 0 && !syscall(SYS_fsconfig, context, COMMAND_CREATE, NULL, NULL, 0))
		return keep_if_tracefs((int)syscall(SYS_fsmount, context, CLOSE_ON_EXEC, 0));
#endif
	return -1;
}

/** The same for older kernels: an open descriptor keeps a mount usable after it is detached. */
static int mount_briefly(void)
{
	char path[] = "/tmp/perfreel-tracefs-XXXXXX";
	if (geteuid() || !mkdtemp(path))
		return -1;
	int fd = -1;
	if (!mount("tracefs", path, "tracefs", 0, NULL)) {
		fd = open_tracefs(path);
		umount2(path, MNT_DETACH);
	}
	rmdir(path);
	return fd;
}

struct reel_error *reel_machine_need_tracefs(struct reel_machine *machine)
{
	if (machine->tracefs >= 0)
		return NULL;
	const char *path = machine->tracefs_path ? machine->tracefs_path : "/sys/kernel/tracing";
	machine->tracefs = open_tracefs(path);
	int errnum = errno;
	if (machine->tracefs < 0 && !machine->tracefs_path) {
		machine->tracefs = open_tracefs("/sys/kernel/debug/tracing");
		if (machine->tracefs < 0)
			machine->tracefs = mount_detached();
		if (machine->tracefs < 0)
			machine->tracefs = mount_briefly();
	}
	if (machine->tracefs >= 0)
		return NULL;
	return reel_error_remedy(reel_error_system(errnum, "cannot read the tracepoints in %s", path),
				 "run as root, or have root run 'mount -t tracefs nodev %s' if it is empty, and "
				 "'mount -o remount,mode=755 %s' to let others read it",
				 path, path);
}

int64_t reel_kernel_setting(const char *name, int64_t fallback)
{
	reel_pseudo_number(&fallback, AT_FDCWD, "/proc/sys/kernel/%s", name);
	return fallback;
}

struct reel_error *reel_paranoid_remedy(struct reel_error *cause, int level)
{
	int64_t now = reel_kernel_setting("perf_event_paranoid", REEL_PARANOID_UNKNOWN);
	if (now > level)
		return reel_error_remedy(cause,
					 "run as root or with CAP_PERFMON, or have root run "
					 "'sysctl kernel.perf_event_paranoid=%d' (it is %" PRId64 ")",
					 level, now);
	return reel_error_remedy(cause, "run as root; in a container, also allow the perf_event_open system call and "
					"add CAP_PERFMON or CAP_SYS_ADMIN");
}

bool reel_in_first_pid_namespace(void)
{
	struct stat status;
	return stat("/proc/self/ns/pid", &status) ? reel_proc_is_ours() : status.st_ino == FIRST_PID_NAMESPACE;
}

bool reel_proc_is_ours(void)
{
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	const char *status = reel_pseudo_text(&buffer, AT_FDCWD, "/proc/self/status");
	if (!status)
		return false;
	// NSpid lists our pid in each namespace, from that of this /proc down to our own.
	const char *pids = reel_pseudo_field(status, "NSpid");
	if (!pids)
		pids = reel_pseudo_field(status, "Pid");
	char *end;
	return pids && strtol(pids, &end, 10) == getpid() && *end == '\n';
}
