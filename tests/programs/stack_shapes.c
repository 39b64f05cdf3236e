/*
 * stack_shapes SHAPE [ARGUMENT]: stacks of known shape, each for a tenth of a second of CPU time.
 *
 *   deep N       main > recurse (N times) > spin
 *   thread       (a thread) > in_thread > spin
 *   own-stack    main > interrupted > (a signal, on a stack of its own) > on_signal > spin
 *   vdso         main > ask_time > clock_gettime
 *   plugin PATH  main > through_plugin > spin, where PATH is this file built with -shared
 *   secret       main > keep_secret > spin, with a marker on the stack that is nowhere in the file
 *   waits        main > wait_briefly > nanosleep, 20 times, and once main > wait_long > poll
 *   hole N       main > first_caller, N times, then main > second_caller; each > with_unused_buffer > poll.
 *                The last wait is long
 *   large N      main > with_large_frame, of N bytes > spin
 */
#include <alloca.h>
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define OWN_FRAME __attribute__((noipa))

static volatile unsigned long sink;

OWN_FRAME static void spin(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
		for (int i = 0; i < 100000; i++)
			sink++;
}

OWN_FRAME static void recurse(long depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		spin();
	sink++;
}

OWN_FRAME static void *in_thread(void *nothing)
{
	spin();
	sink++;
	return nothing;
}

OWN_FRAME static void on_signal(int number)
{
	spin();
	sink += number;
}

OWN_FRAME static void interrupted(void)
{
	sink += raise(SIGUSR1);
}

OWN_FRAME static void ask_time(void)
{
	struct timespec now;
	for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
		for (int i = 0; i < 10000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
}

void through_plugin(void (*call)(void));

OWN_FRAME void through_plugin(void (*call)(void))
{
	call();
	sink++;
}

OWN_FRAME static void keep_secret(void)
{
	volatile char secret[64];
	for (size_t i = 0; i < sizeof secret; i++)
		secret[i] = (char)('Q' + i % 3);
	spin();
	sink += secret[0];
}

OWN_FRAME static void wait_briefly(void)
{
	sink += nanosleep(&(struct timespec){ .tv_nsec = 1000000 }, NULL);
}

OWN_FRAME static void wait_long(void)
{
	sink += poll(NULL, 0, 150);
}

OWN_FRAME static void with_large_frame(size_t size)
{
	volatile char *room = memset(alloca(size), 0, size);
	spin();
	sink += room[0];
}

/** The pages of the buffer are never touched, so the kernel's copy of the stack stops at them. */
OWN_FRAME static void with_unused_buffer(int milliseconds)
{
	struct pollfd unused[2500];
	sink += poll(unused, 0, milliseconds);
}

OWN_FRAME static void first_caller(void)
{
	with_unused_buffer(1);
	sink++;
}

OWN_FRAME static void second_caller(void)
{
	with_unused_buffer(1200);
	sink += 2;
}

int main(int argc, char **argv)
{
	const char *shape = argc > 1 ? argv[1] : "", *argument = argc > 2 ? argv[2] : "";
	pthread_t thread;
	if (!strcmp(shape, "deep")) {
		recurse(strtol(argument, NULL, 10));
	} else if (!strcmp(shape, "thread")) {
		return pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL);
	} else if (!strcmp(shape, "own-stack")) {
		static char room[1 << 16];
		sigaltstack(&(stack_t){ .ss_sp = room, .ss_size = sizeof room }, NULL);
		sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK }, NULL);
		interrupted();
	} else if (!strcmp(shape, "vdso")) {
		ask_time();
	} else if (!strcmp(shape, "plugin")) {
		void *plugin = dlopen(argument, RTLD_NOW);
		((void (*)(void (*)(void)))dlsym(plugin, "through_plugin"))(spin);
		dlclose(plugin);
	} else if (!strcmp(shape, "secret")) {
		keep_secret();
	} else if (!strcmp(shape, "waits")) {
		for (int i = 0; i < 20; i++)
			wait_briefly();
		wait_long();
	} else if (!strcmp(shape, "hole")) {
		for (long i = strtol(argument, NULL, 10); i > 0; i--)
			first_caller();
		second_caller();
	} else if (!strcmp(shape, "large")) {
		with_large_frame(strtoul(argument, NULL, 10));
	}
	sink++;
	return 0;
}
