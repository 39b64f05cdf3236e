/* sleepers THREADS CALLS MILLISECONDS: that many threads sleep side by side, that often and that long. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_THREADS = 8192, STACK_SIZE = 1 << 17 };

static int calls, milliseconds;
static pthread_barrier_t all_started;

static void *sleep_often(void *unused)
{
	pthread_barrier_wait(&all_started);
	for (int i = 0; i < calls; i++)
		nanosleep(&(struct timespec){ milliseconds / 1000, milliseconds % 1000 * 1000000L }, NULL);
	return unused;
}

int main(int argc, char **argv)
{
	static pthread_t threads[MAX_THREADS];
	int count = argc == 4 ? atoi(argv[1]) : 0;
	if (count < 1 || count > MAX_THREADS)
		return 2;
	calls = atoi(argv[2]);
	milliseconds = atoi(argv[3]);
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, STACK_SIZE);
	pthread_barrier_init(&all_started, NULL, (unsigned)count);
	for (int i = 0; i < count; i++)
		if (pthread_create(&threads[i], &small, sleep_often, NULL))
			return 1;
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
