/* mayflies COUNT: starts that many tasks, one after another, that end at once. Every tenth is a process. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *live_briefly(void *argument)
{
	return argument;
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1000;
	for (long made = 0; made < count; made++) {
		pthread_t thread;
		if (made % 10) {
			if (pthread_create(&thread, NULL, live_briefly, NULL) || pthread_join(thread, NULL))
				return 1;
			continue;
		}
		pid_t child = fork();
		if (!child)
			_exit(0);
		if (child < 0 || waitpid(child, NULL, 0) < 0)
			return 1;
	}
	return 0;
}
