/* For benchmarks: reads every record of a recording in time order, checks that order, and prints the count. */
#include <inttypes.h>
#include <stdio.h>

#include "format/sample.h"
#include "order/recording.h"

struct reader {
	struct reel_key last;
	uint64_t samples, period;
};

static struct reel_error *read_batch(void *context, struct reel_batch *batch)
{
	struct reader reader = *(struct reader *)context;
	for (size_t i = 0; i < batch->records.count; i++) {
		const struct reel_record *record = &batch->records.items[i];
		if (reel_key_before(record->key, reader.last))
			return reel_error_new(REEL_ERR_CORRUPT, "a record is out of order");
		reader.last = record->key;
		reel_batch_prefetch(batch, i);
		if (record->type == REEL_RECORD_SAMPLE) {
			reader.samples++;
			reader.period += reel_sample_period(record);
		}
	}
	*(struct reader *)context = reader;
	return NULL;
}

static struct reel_error *read_all(const char *const *paths, size_t count, struct reader *reader)
{
	REEL_AUTO(reel_recording) recording = NULL;
	REEL_TRY(reel_recording_open(paths, count, &(struct reel_recording_options){ .trusts_indexes = true },
				     &recording));
	struct reel_pass pass = { .order = REEL_ORDER_TIME };
	reel_pass_add(&pass, (struct reel_stage){ read_batch, reader, true });
	return reel_recording_run(recording, &pass);
}

int main(int argc, char **argv)
{
	struct reader reader = { 0 };
	REEL_AUTO(reel_error) error = read_all((const char *const *)argv + 1, argc - 1, &reader);
	if (error)
		fprintf(stderr, "ordered_pass: %s\n", error->message);
	else
		printf("{\"samples\": %" PRIu64 ", \"period\": %" PRIu64 "}\n", reader.samples, reader.period);
	return error != NULL;
}
