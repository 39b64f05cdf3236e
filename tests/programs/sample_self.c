/*
 * Samples its own process as perf's --call-graph dwarf would, for arm64 under an emulator that has no perf events.
 * Each sample in the file is x0 to x30, sp and pc, the size of the stack copy, and that copy.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#ifdef __aarch64__
static int output;

static void take_sample(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)info;
	const mcontext_t *cpu = &((ucontext_t *)context)->uc_mcontext;
	uint64_t words[] = { cpu->sp, cpu->pc, ((uintptr_t)environ - cpu->sp) & ~UINT64_C(7) };
	if (write(output, cpu->regs, sizeof cpu->regs) < 0 || write(output, words, sizeof words) < 0 ||
	    write(output, (const void *)cpu->sp, words[2]) < 0)
		abort();
}

void sample_self(const char *path)
{
	output = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	sigaction(SIGPROF, &(struct sigaction){ .sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART },
		  NULL);
	setitimer(ITIMER_PROF, &(struct itimerval){ { 0, 1000 }, { 0, 1000 } }, NULL);
}
#endif
