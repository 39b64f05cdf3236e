/* Misbehaves on demand, for triggers to catch. With $WAIT it reads a byte first, and with $LINGER one at the end. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static long now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

KEPT void rebuild_index(long ms)
{
	for (long end = now_ms() + ms; now_ms() < end;)
		for (volatile int i = 0; i < 100000; i++)
			continue;
}

KEPT void wait_for_lock(void)
{
	getchar();
}

KEPT void handle(long slow_ms)
{
	if (slow_ms < 0)
		wait_for_lock();
	else if (slow_ms)
		rebuild_index(slow_ms);
	__asm__ volatile("");
}

/** 100 calls, of which every twentieth takes `slow_ms`. Prints how long each really took, in ms. */
KEPT void serve(long slow_ms)
{
	for (int call = 0; call < 100; call++) {
		long start = now_ms();
		handle(call % 20 == 10 ? slow_ms : 0);
		printf("%ld\n", now_ms() - start);
		usleep(2000);
	}
}

/** `count` calls to lseek, with the offsets 1, 2, 3 and so on. */
static void seek(long count, long pause_us)
{
	int fd = open("/dev/null", O_RDONLY);
	for (long i = 1; i <= count; i++) {
		lseek(fd, i, SEEK_SET);
		if (pause_us)
			usleep(pause_us);
	}
	close(fd);
}

/** Starts a child that runs another program, calls handle, and rests; without end. Every tenth call is slow. */
static void churn(long pause_us)
{
	for (long round = 0;; round++) {
		pid_t child = fork();
		if (!child) {
			execl("/proc/self/exe", "incidents", "exit", "0", NULL);
			_exit(1);
		}
		waitpid(child, NULL, 0);
		handle(round % 10 ? 0 : 3);
		usleep(pause_us);
	}
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	long first = argc > 2 ? strtol(argv[2], NULL, 10) : 0, second = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
	if (getenv("WAIT")) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	if (!strcmp(mode, "serve"))
		serve(first);
	else if (!strcmp(mode, "hang"))
		handle(-1);
	else if (!strcmp(mode, "seek"))
		seek(first, second);
	else if (!strcmp(mode, "churn"))
		churn(first);
	else if (!strcmp(mode, "spin"))
		rebuild_index(first);
	else if (!strcmp(mode, "signal") && !setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }))
		raise((int)first);
	if (getenv("LINGER"))
		getchar();
	return strcmp(mode, "exit") ? 0 : (int)first;
}
