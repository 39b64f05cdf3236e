/* What the scenes of causes.c are made of. */
#pragma once

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline, noclone))
#define KEEP_FRAME() __asm__ volatile("")
#define MS UINT64_C(1000000)

/** Shared with child processes. */
static struct shared {
	atomic_int victim, culprit, ready, done;
	uint64_t start, end;
} * shared;
static uint64_t length = 150 * MS;
static pthread_mutex_t locks[3] = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER };
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static sem_t requests, replies;
static int front[2], back[2], other[2];

static uint64_t now(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * 1000 * MS + (uint64_t)time.tv_nsec;
}

static inline __attribute__((always_inline)) void spin(uint64_t ns)
{
	for (uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + ns; now(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (volatile int i = 0; i < 20000; i++)
			continue;
}

static inline __attribute__((always_inline)) void rest(uint64_t ns)
{
	struct timespec time = { (time_t)(ns / (1000 * MS)), (long)(ns % (1000 * MS)) };
	while (nanosleep(&time, &time) != 0 && errno == EINTR)
		continue;
	KEEP_FRAME();
}

NAMED static void guilty_work(uint64_t ns)
{
	shared->culprit = gettid();
	spin(ns);
}
NAMED static void guilty_sleep(uint64_t ns)
{
	shared->culprit = gettid();
	rest(ns);
}
NAMED static void innocent_work(uint64_t ns)
{
	spin(ns);
}
NAMED static void innocent_sleep(uint64_t ns)
{
	rest(ns);
}

static void begin(void)
{
	shared->victim = gettid();
	shared->start = now(CLOCK_MONOTONIC);
}

static void end(void)
{
	shared->end = now(CLOCK_MONOTONIC);
	shared->done = true;
}

static void await_ready(int count)
{
	while (shared->ready < count)
		innocent_sleep(MS);
}

static void *enter(void *function)
{
	((void (*)(void))function)();
	return NULL;
}

static pthread_t threads[8];
static size_t thread_count;

static void thread(const char *name, void (*function)(void))
{
	if (pthread_create(&threads[thread_count], NULL, enter, (void *)function) != 0)
		errx(1, "pthread_create");
	pthread_setname_np(threads[thread_count++], name);
}

static pid_t process(const char *name, void (*function)(void))
{
	pid_t pid = fork();
	if (pid < 0)
		err(1, "fork");
	if (pid)
		return pid;
	prctl(PR_SET_NAME, name);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	function();
	_exit(0);
}

static void put(int fd)
{
	if (write(fd, "x", 1) != 1)
		err(1, "write");
}

static void get(int fd)
{
	char byte;
	if (read(fd, &byte, 1) != 1)
		err(1, "read");
}

static void pin(void)
{
	cpu_set_t set;
	sched_getaffinity(getpid(), sizeof set, &set);
	int cpu = 0;
	while (!CPU_ISSET(cpu, &set))
		cpu++;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof set, &set);
}

static int scratch(int flags)
{
	int fd = open("causes.scratch", O_RDWR | O_CREAT | flags, 0600);
	if (fd < 0)
		err(1, "causes.scratch");
	return fd;
}
