/* The running kernel: its CPUs, its settings, and the way to its pseudo file systems. */
#pragma once

#include "format/attr.h"
#include "format/build_id.h"
#include "os/pseudo.h"

#define REEL_PMU_FOLDER "bus/event_source/devices"
#define REEL_PARANOID_UNKNOWN INT64_MIN

/** How to reach the kernel. Zeroed, it means the real one; tests fill in a simulated one. */
struct reel_kernel {
	/** perf_event_open: a descriptor, or -1 and errno. */
	int (*open)(void *context, const struct reel_attr *attr, int pid, int cpu, int group_fd, unsigned long flags);
	void *context;
	const char *sysfs;   // In place of /sys.
	const char *tracefs; // In place of /sys/kernel/tracing.
};

struct reel_machine {
	int (*open)(void *context, const struct reel_attr *attr, int pid, int cpu, int group_fd, unsigned long flags);
	void *context;	    // Borrowed; for `open`.
	char *tracefs_path; // Owned; NULL to look for it.
	int sysfs;	    // Owned; -1 if there is none.
	int tracefs;	    // Owned; -1 until it is asked for.
	struct reel_ranges present, online;
};

/** `kernel` may be NULL. */
struct reel_error *reel_machine_new(const struct reel_kernel *kernel, struct reel_machine **machine);
void reel_machine_free(struct reel_machine *machine);
REEL_DEFINE_AUTO(reel_machine)

/** The real system call, in the form that struct reel_kernel takes. */
int reel_kernel_open(void *context, const struct reel_attr *attr, int pid, int cpu, int group_fd, unsigned long flags);

/** Reads `online` again. */
struct reel_error *reel_machine_find_online(struct reel_machine *machine);
uint32_t reel_machine_node(const struct reel_machine *machine, uint32_t cpu);
/** From a file of ELF notes under sysfs. */
bool reel_machine_build_id(const struct reel_machine *machine, const char *path, struct reel_build_id *id);
/** Sets machine->tracefs. Where it is not mounted, this makes a mount that nobody else sees and that ends with us. */
struct reel_error *reel_machine_need_tracefs(struct reel_machine *machine);

/** A number under /proc/sys/kernel, or `fallback`. */
int64_t reel_kernel_setting(const char *name, int64_t fallback);
/** Adds to `cause` how to be allowed what perf_event_paranoid allows at `level`. */
struct reel_error *reel_paranoid_remedy(struct reel_error *cause, int level);
/** Tracepoint payloads hold the pids of the first namespace. In any other, they are not the ones that we see. */
bool reel_in_first_pid_namespace(void);
/** False if /proc is missing, or shows the pids of another namespace than ours. */
bool reel_proc_is_ours(void);
