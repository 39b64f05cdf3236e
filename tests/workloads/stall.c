/*
 * A server with one incident, for about two seconds. Three workers handle requests. Halfway, the journal thread holds
 * their lock for 200 ms, half of it in compress_journal and half asleep in sync_journal.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
enum { WORKERS = 3, US_PER_MS = 1000 };

static pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_done;

static int64_t cpu_time_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void burn(int64_t us)
{
	for (int64_t end = cpu_time_us() + us; cpu_time_us() < end;)
		for (volatile int i = 0; i < 20000; i++)
			;
}

NOINLINE void parse_request(void)
{
	burn(150);
}

NOINLINE void render_page(unsigned *seed)
{
	burn(200 + rand_r(seed) % 400);
}

NOINLINE void append_journal(void)
{
	pthread_mutex_lock(&journal_lock);
	burn(30);
	pthread_mutex_unlock(&journal_lock);
}

NOINLINE void handle_request(unsigned *seed)
{
	parse_request();
	append_journal();
	render_page(seed);
}

NOINLINE void wait_for_request(unsigned *seed)
{
	usleep(2000 + rand_r(seed) % 6000);
}

static void *work(void *seed)
{
	prctl(PR_SET_NAME, "worker");
	while (!is_done) {
		wait_for_request(seed);
		handle_request(seed);
	}
	return NULL;
}

NOINLINE void compress_journal(void)
{
	burn(100 * US_PER_MS);
}

NOINLINE void sync_journal(void)
{
	usleep(100 * US_PER_MS);
}

NOINLINE void rotate_journal(void)
{
	pthread_mutex_lock(&journal_lock);
	compress_journal();
	sync_journal();
	pthread_mutex_unlock(&journal_lock);
}

NOINLINE void idle_for_a_second(void)
{
	for (int i = 0; i < 50; i++)
		usleep(20 * US_PER_MS);
}

static void *keep_journal(void *unused)
{
	prctl(PR_SET_NAME, "journal");
	idle_for_a_second();
	rotate_journal();
	idle_for_a_second();
	is_done = 1;
	return unused;
}

int main(void)
{
	pthread_t threads[WORKERS + 1];
	unsigned seeds[WORKERS + 1];
	for (unsigned i = 0; i <= WORKERS; i++) {
		seeds[i] = i;
		if (pthread_create(&threads[i], NULL, i < WORKERS ? work : keep_journal, &seeds[i]))
			return 1;
	}
	for (unsigned i = 0; i <= WORKERS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
