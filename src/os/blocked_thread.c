#include "os/blocked_thread.h"

#include <sys/uio.h>

static bool read_status(uint32_t pid, uint32_t tid, char *state, uint64_t *switches, struct reel_buffer *scratch)
{
	const char *status = reel_pseudo_text(scratch, AT_FDCWD, "/proc/%u/task/%u/status", pid, tid);
	const char *letter = status ? reel_pseudo_field(status, "State") : NULL;
	const char *willing = letter ? reel_pseudo_field(letter, "voluntary_ctxt_switches") : NULL;
	const char *forced = willing ? reel_pseudo_field(willing, "nonvoluntary_ctxt_switches") : NULL;
	if (!forced)
		return false;
	*state = *letter;
	*switches = strtoull(willing, NULL, 10) + strtoull(forced, NULL, 10);
	return !strchr("RZX", *state);
}

bool reel_blocked_thread_read(uint32_t pid, uint32_t tid, struct reel_blocked_thread *thread,
			      struct reel_buffer *scratch)
{
	*thread = (struct reel_blocked_thread){ .pid = pid, .tid = tid, .syscall = -1 };
	if (!read_status(pid, tid, &thread->state, &thread->switches, scratch))
		return false;
	// "NUMBER ARG1 ... ARG6 SP PC" in a call, "-1 SP PC" outside one, or "running".
	char *text = reel_pseudo_text(scratch, AT_FDCWD, "/proc/%u/task/%u/syscall", pid, tid);
	if (!text)
		return true;
	if (*text == 'r')
		return false;
	int64_t number = strtoll(text, &text, 10);
	for (size_t i = 0; number >= 0 && i < REEL_COUNT(thread->arguments); i++)
		thread->arguments[i] = strtoull(text, &text, 16);
	thread->sp = strtoull(text, &text, 16);
	thread->pc = strtoull(text, &text, 16);
	thread->has_registers = thread->sp && thread->pc;
	thread->syscall = number >= 0 && thread->has_registers ? number : -1;
	return true;
}

bool reel_blocked_thread_is_unmoved(const struct reel_blocked_thread *thread, struct reel_buffer *scratch)
{
	char state;
	uint64_t switches;
	return read_status(thread->pid, thread->tid, &state, &switches, scratch) && state == thread->state &&
	       switches == thread->switches;
}

size_t reel_blocked_thread_kernel_stack(const struct reel_blocked_thread *thread, struct reel_kernel_frame *frames,
					size_t room, struct reel_buffer *text)
{
	// Each line is "[<0>] function+0x1d/0x60", and may go on with a module.
	char *rest = reel_pseudo_text(text, AT_FDCWD, "/proc/%u/task/%u/stack", thread->pid, thread->tid);
	size_t count = 0;
	for (char *line; count < room && (line = strsep(&rest, "\n"));) {
		char *name = strchr(line, ' '), *plus = name ? strchr(name, '+') : NULL;
		if (!plus)
			continue;
		*plus = '\0';
		frames[count++] = (struct reel_kernel_frame){ name + 1, strtoull(plus + 1, NULL, 16) };
	}
	return count;
}

size_t reel_thread_memory_read(uint32_t tid, uint64_t address, void *out, size_t size)
{
	if (address > UINTPTR_MAX)
		return 0;
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the address is in another process.
	struct iovec here = { out, size }, there = { (void *)(uintptr_t)address, size };
	ssize_t got = process_vm_readv((pid_t)tid, &here, 1, &there, 1, 0);
	return got < 0 ? 0 : (size_t)got;
}
