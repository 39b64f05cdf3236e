/*
 * A small server with a rare stall, to be recorded. It answers made-up requests from an index, and now and then one
 * of them has to rebuild that index. It logs slow requests, and ends by itself after a while.
 * Build it without optimisation, so that every function keeps its frame.
 */
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#define KEYS 65536
#define REQUESTS_A_REBUILD 1500
#define SLOW_MS 100
#define LIFETIME_MS 60000

static uint32_t keys[KEYS];
static volatile uint32_t sent;

static double now_ms(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

__attribute__((always_inline)) static inline uint32_t mix(uint32_t value)
{
	return (value ^ value >> 15) * 2654435761U + 1;
}

static uint32_t parse_request(uint32_t request)
{
	for (int i = 0; i < 20000; i++)
		request = mix(request);
	return request;
}

static uint32_t look_up(uint32_t key)
{
	for (int i = 0; i < 5000; i++)
		key = mix(key + keys[key % KEYS]);
	return key;
}

static void send_response(uint32_t value)
{
	for (int i = 0; i < 10000; i++)
		value = mix(value);
	sent = value;
}

static void rehash_keys(void)
{
	for (uint32_t i = 0; i < KEYS * 16; i++)
		keys[i % KEYS] = mix(keys[(i + KEYS - 1) % KEYS] + i);
}

/** It takes as long on any machine. */
static void rebuild_index(void)
{
	double start = now_ms(CLOCK_THREAD_CPUTIME_ID);
	while (now_ms(CLOCK_THREAD_CPUTIME_ID) - start < 4 * SLOW_MS)
		rehash_keys();
}

static void handle_request(uint32_t request)
{
	uint32_t key = parse_request(request);
	if (request % REQUESTS_A_REBUILD == 0)
		rebuild_index();
	send_response(look_up(key));
}

int main(void)
{
	const double born = now_ms(CLOCK_MONOTONIC);
	for (uint32_t request = 1; now_ms(CLOCK_MONOTONIC) - born < LIFETIME_MS; request++) {
		double start = now_ms(CLOCK_THREAD_CPUTIME_ID);
		handle_request(request);
		double took = now_ms(CLOCK_THREAD_CPUTIME_ID) - start;
		if (took > SLOW_MS && (printf("request %u took %.0f ms\n", request, took) < 0 || fflush(stdout)))
			return 1;
		nanosleep(&(struct timespec){ .tv_nsec = 1000000 }, NULL);
	}
	return 0;
}
