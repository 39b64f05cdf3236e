/* mayflies COUNT: starts that many tasks that end at once. In each swarm, one is a process and the rest are threads. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SWARM = 50, STACK_SIZE = 256 * 1024 };

static void *live_briefly(void *argument)
{
	return argument;
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1000;
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, STACK_SIZE);
	for (long made = 0; made < count; made += SWARM) {
		pid_t child = fork();
		if (!child)
			_exit(0);
		pthread_t threads[SWARM - 1];
		for (int at = 0; at < SWARM - 1; at++)
			if (pthread_create(&threads[at], &small, live_briefly, NULL))
				return 1;
		for (int at = 0; at < SWARM - 1; at++)
			pthread_join(threads[at], NULL);
		if (child < 0 || waitpid(child, NULL, 0) < 0)
			return 1;
	}
	return 0;
}
