/*
 * Programs whose durations are known. Each mode prints what it measured, as "NAME NANOSECONDS" lines.
 *
 *   naps        sleeps 5 times 200 ms in long_naps, and 500 times 1 ms in short_naps
 *   relay       a thread blocks 20 times in await_baton, and is woken from pass_baton
 *   calls       two threads are in handle at once, 10 times each; 5 calls of each take 30 ms. descend recurses 4 deep
 *   forks       calls handle in a child process, and in a thread of that
 *   deep        descend recurses 100 deep
 *   marks       5 times, two USDT probes with 10 ms between them
 *   syscalls    makes calls whose arguments and results are known
 *   stuck       blocks for good in stuck_here, while another thread keeps busy until its input ends
 *   ticks       calls getppid every 50 ms, 20 times
 *   exec PROGRAM...   runs it from become
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define MS 1000000

/** A probe as <sys/sdt.h> would make it: a nop, and a note that names its address. */
#define USDT(name)                                                                                                     \
	__asm__ volatile("990: nop\n"                                                                                  \
			 ".pushsection .note.stapsdt,\"\",\"note\"\n.balign 4\n.4byte 992f-991f, 994f-993f, 3\n"       \
			 "991: .asciz \"stapsdt\"\n992: .balign 4\n993: .dc.a 990b, 0, 0\n"                            \
			 ".asciz \"waits\"\n.asciz \"" name "\"\n.asciz \"\"\n994: .balign 4\n.popsection")

static uint64_t now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000 * MS + (uint64_t)time.tv_nsec;
}

static void report(const char *name, uint64_t value)
{
	printf("%s %llu\n", name, (unsigned long long)value);
	fflush(stdout);
}

/** libc has no frame pointers, so a stack can lose the function that calls it. These three are there to be lost. */
KEPT static void nap(long ns)
{
	nanosleep(&(struct timespec){ .tv_nsec = ns }, NULL);
}

KEPT static void take(int fd)
{
	char byte;
	if (read(fd, &byte, 1) < 0)
		exit(1);
}

KEPT static void give(int fd)
{
	if (write(fd, "", 1) != 1)
		exit(1);
}

KEPT static void long_naps(void)
{
	for (int i = 0; i < 5; i++)
		nap(200 * MS);
}

KEPT static void short_naps(void)
{
	for (int i = 0; i < 500; i++)
		nap(MS);
}

static void naps(void)
{
	uint64_t start = now();
	long_naps();
	report("long_naps", now() - start);
	start = now();
	short_naps();
	report("short_naps", now() - start);
}

static int baton[2];

KEPT static void *await_baton(void *unused)
{
	report("taker", (uint64_t)gettid());
	for (int i = 0; i < 20; i++)
		take(baton[0]);
	return unused;
}

KEPT static void pass_baton(void)
{
	give(baton[1]);
}

static void relay(void)
{
	pthread_t taker;
	if (pipe(baton) || pthread_create(&taker, NULL, await_baton, NULL))
		exit(1);
	report("giver", (uint64_t)gettid());
	for (int i = 0; i < 20; i++) {
		nap(15 * MS);
		pass_baton();
	}
	pthread_join(taker, NULL);
}

KEPT void handle(int is_slow)
{
	if (is_slow)
		nap(30 * MS);
}

KEPT void descend(int depth, long ns)
{
	if (ns)
		nap(ns);
	if (depth > 1)
		descend(depth - 1, ns);
}

static void *serve(void *phase)
{
	for (int i = 0; i < 10; i++) {
		uint64_t start = now();
		handle(i % 2 == (phase != NULL));
		report("handle", now() - start);
	}
	return NULL;
}

static void calls(void)
{
	pthread_t other;
	if (pthread_create(&other, NULL, serve, baton))
		exit(1);
	serve(NULL);
	pthread_join(other, NULL);
	descend(4, 10 * MS);
}

static void forks(void)
{
	int status = 0;
	pid_t child = fork();
	if (child == 0)
		calls();
	else if (child < 0 || waitpid(child, &status, 0) != child || status)
		exit(1);
}

static void deep(void)
{
	descend(100, 0);
}

KEPT static void marks(void)
{
	for (int i = 0; i < 5; i++) {
		USDT("begin");
		nap(10 * MS);
		USDT("finish");
	}
}

static void syscalls(void)
{
	syscall(SYS_openat, AT_FDCWD, "/no/such/file", O_WRONLY | O_CLOEXEC, 0640);
	syscall(SYS_dup3, STDOUT_FILENO, 77, 0);
	syscall(SYS_write, 77, "hello 0\n", 8);
	for (int i = 0; i < 1000; i++)
		syscall(SYS_getppid);
	nap(50 * MS);
	_exit(7);
}

KEPT static void *stuck_here(void *unused)
{
	report("stuck", (uint64_t)gettid());
	take(baton[0]);
	return unused;
}

static void stuck(void)
{
	pthread_t thread;
	char byte;
	if (pipe(baton) || pthread_create(&thread, NULL, stuck_here, NULL) || fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK))
		exit(1);
	while (read(STDIN_FILENO, &byte, 1) != 0)
		nap(5 * MS);
}

static void ticks(void)
{
	for (int i = 0; i < 20; i++) {
		nap(50 * MS);
		syscall(SYS_getppid);
	}
}

KEPT static void replace(char **command)
{
	execv(command[0], command);
}

KEPT static void become(char **command)
{
	replace(command);
	exit(1);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = { { "naps", naps },		{ "relay", relay }, { "calls", calls },
		      { "forks", forks },	{ "deep", deep },   { "marks", marks },
		      { "syscalls", syscalls }, { "stuck", stuck }, { "ticks", ticks } };
	if (argc > 2 && !strcmp(argv[1], "exec"))
		become(argv + 2);
	for (size_t i = 0; argc == 2 && i < sizeof modes / sizeof *modes; i++) {
		if (!strcmp(argv[1], modes[i].name)) {
			modes[i].run();
			return 0;
		}
	}
	return 2;
}
