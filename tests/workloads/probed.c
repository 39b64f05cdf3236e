/*
 * probed CALLS: five tasks each call handle() that many times: the first thread, two more, a child, and a child that
 * executes this program again. Each call passes a USDT marker twice, but only while its semaphore is raised.
 * probed wait CALLS: does so after a line on its input. probed forever: calls until its input ends.
 */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#if __has_include(<sys/sdt.h>)
#define _SDT_HAS_SEMAPHORES 1 // NOLINT(bugprone-reserved-identifier): the header asks for this name.
#include <sys/sdt.h>
#else
#define DTRACE_PROBE(provider, name)
#endif

// On a page of its own, whichever linker is used.
__attribute__((section(".probes"), aligned(4096))) volatile unsigned short shop_order_semaphore;
static int calls;

__attribute__((noinline)) void handle(void)
{
	if (shop_order_semaphore)
		DTRACE_PROBE(shop, order);
	getppid();
	if (shop_order_semaphore)
		DTRACE_PROBE(shop, order);
}

static void *serve(void *unused)
{
	for (int i = 0; i < calls; i++)
		handle();
	return unused;
}

static int run_child(const char *program, const char *count)
{
	int status = 1, child = fork();
	if (!child) {
		if (program)
			execl(program, program, "alone", count, NULL);
		serve(NULL);
		_exit(0);
	}
	waitpid(child, &status, 0);
	return status;
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	calls = atoi(argv[argc - 1]);
	if (!strcmp(argv[1], "forever") || !strcmp(argv[1], "wait")) {
		puts("ready");
		fflush(stdout);
	}
	if (!strcmp(argv[1], "forever")) {
		while (!poll(&(struct pollfd){ .events = POLLIN }, 1, 1))
			handle();
		return 0;
	}
	if (!strcmp(argv[1], "wait"))
		getchar();
	serve(NULL);
	if (!strcmp(argv[1], "alone"))
		return 0;
	pthread_t threads[2];
	for (int i = 0; i < 2; i++)
		if (pthread_create(&threads[i], NULL, serve, NULL))
			return 1;
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	return run_child(NULL, NULL) || run_child(argv[0], argv[argc - 1]);
}
