/* A server that saves the last seconds of its own life when a request is slow. */
#include <perfreel.h>
#include <stdio.h>
#include <time.h>

static __attribute__((noinline)) void handle_request(int number)
{
	clock_t end = clock() + (number == 50 ? CLOCKS_PER_SEC / 5 : CLOCKS_PER_SEC / 1000);
	while (clock() < end)
		for (volatile int i = 0; i < 10000; i++)
			continue;
}

int main(void)
{
	struct perfreel_recorder_options options = { .size = sizeof options, .window_ns = 5000000000 };
	struct perfreel_recorder *recorder;
	struct perfreel_error *error = perfreel_recorder_start(&options, &recorder);
	for (int number = 0; !error && number < 100; number++) {
		clock_t start = clock();
		handle_request(number);
		if (clock() - start > CLOCKS_PER_SEC / 10)
			error = perfreel_recorder_snapshot(recorder, "slow.data", NULL, NULL);
	}
	if (error)
		fprintf(stderr, "%s\n", perfreel_error_message(error));
	int status = error != NULL;
	perfreel_error_free(error);
	perfreel_error_free(perfreel_recorder_stop(recorder));
	return status;
}
