/* leaderless LIBRARY: once the main thread has exited, another loads the library by a name that is gone, and runs it.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_t leader;
static volatile long total;

void in_library(void)
{
	for (long i = 0; i < 1000000; i++)
		total += i;
}

static void *work(void *library)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/thread-self/fd/%d", open(library, O_RDONLY));
	pthread_join(leader, NULL);
	unlink(library);
	void (*function)(void) = (void (*)(void))dlsym(dlopen(path, RTLD_NOW), "in_library");
	while (function && clock() < CLOCKS_PER_SEC / 4)
		function();
	exit(!function);
}

int main(int argc, char **argv)
{
	pthread_t thread;
	leader = pthread_self();
	if (argc < 2 || pthread_create(&thread, NULL, work, argv[1]))
		return 1;
	pthread_exit(NULL);
}
