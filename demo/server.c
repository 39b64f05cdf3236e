/*
 * A small server with a rare stall, to be recorded. Its worker answers made-up requests from an index. Now and then
 * its flusher rebuilds that index, and holds the index's lock for far too long. It ends by itself after a minute.
 * Build it as distributions do, with -O2 and without frame pointers.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for the threads' names and times.
#endif
#include <pthread.h>
#include <stdint.h>
#include <sys/resource.h>
#include <unistd.h>

#define KEYS 65536
#define REBUILD_MS 300
#define SECONDS_BETWEEN_REBUILDS 1
#define LIFETIME_SECONDS 60
/* In a real server, these functions would be too large to inline. */
#define LARGE __attribute__((noinline))

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t keys[KEYS];
static volatile uint32_t sent;

static long cpu_ms(void)
{
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
}

static uint32_t mix(uint32_t value)
{
	return (value ^ value >> 15) * 2654435761U + 1;
}

LARGE uint32_t parse_request(uint32_t request)
{
	for (int i = 0; i < 20000; i++)
		request = mix(request);
	return request;
}

LARGE uint32_t look_up(uint32_t key)
{
	pthread_mutex_lock(&index_lock);
	for (int i = 0; i < 2000; i++)
		key = mix(key + keys[key % KEYS]);
	pthread_mutex_unlock(&index_lock);
	return key;
}

LARGE void handle_request(uint32_t request)
{
	sent = look_up(parse_request(request));
}

/* It takes as much CPU time on any machine. */
LARGE void rebuild_index(void)
{
	for (long start = cpu_ms(); cpu_ms() - start < REBUILD_MS;)
		for (uint32_t i = 0; i < KEYS * 16; i++)
			keys[i % KEYS] = mix(keys[(i + KEYS - 1) % KEYS] + i);
}

static void *serve(void *name)
{
	pthread_setname_np(pthread_self(), name);
	for (uint32_t request = 1; usleep(1000) == 0; request++)
		handle_request(request);
	return NULL;
}

static void *flush(void *name)
{
	pthread_setname_np(pthread_self(), name);
	while (sleep(SECONDS_BETWEEN_REBUILDS) == 0) {
		pthread_mutex_lock(&index_lock);
		rebuild_index();
		pthread_mutex_unlock(&index_lock);
	}
	return NULL;
}

int main(void)
{
	pthread_t worker, flusher;
	if (pthread_create(&worker, NULL, serve, "worker") || pthread_create(&flusher, NULL, flush, "flusher"))
		return 1;
	sleep(LIFETIME_SECONDS);
	return 0;
}
