#include "support/traced.h"

#include "format/features.h"

void reel_traced_declare(struct reel_fixture *fixture, const char *const *formats, size_t count)
{
	static const char strings[] = "0xffffffff81000010 : \"Rescheduling interrupts\"\n";
	REEL_AUTO_FREE struct reel_tracepoint *tracepoints = calloc(count, sizeof *tracepoints);
	require(tracepoints);
	for (size_t i = 0; i < count; i++)
		tracepoints[i] = (struct reel_tracepoint){ .system = "test", .format = formats[i] };
	struct reel_tracing tracing = { .big_endian = fixture->meta->swap != REEL_HOST_BIG_ENDIAN,
					.long_size = 8,
					.page_size = 4096,
					.printk_formats = { (const uint8_t *)strings, strlen(strings) },
					.tracepoints = tracepoints,
					.count = count };
	REEL_LOCAL(reel_buffer) blob = { 0 };
	reel_tracing_encode(&tracing, &blob);
	assert_ok(reel_meta_set_built(fixture->meta, REEL_FEATURE_TRACING_DATA, &blob));

	struct reel_attr attr = fixture->meta->events.items[0]->attr;
	attr.type = PERF_TYPE_TRACEPOINT;
	attr.sample_type = REEL_FIXTURE_SAMPLE_TYPE | PERF_SAMPLE_RAW;
	for (size_t i = 0; i < count; i++) {
		const char *id = strstr(formats[i], "ID: ");
		attr.config = id ? strtoull(id + strlen("ID: "), NULL, 10) : 0;
		struct reel_event *event = NULL;
		assert_ok(reel_meta_add_event(fixture->meta, &attr, "test:probe", &event));
		assert_ok(reel_meta_add_id(fixture->meta, event, reel_meta_unused_id(fixture->meta)));
	}
}

struct reel_record reel_traced_sample(struct reel_fixture *fixture, const struct reel_event *event, const void *payload,
				      size_t size)
{
	struct reel_sample sample = { .origin = { .pid = 10, .tid = 11, .cpu = 3, .time = REEL_MS(1500) },
				      .misc = PERF_RECORD_MISC_KERNEL,
				      .period = 5,
				      .raw = { payload, size } };
	fixture->bytes.size = 0;
	require(reel_sample_encode(event, &sample, &fixture->bytes));
	struct reel_record record;
	require(reel_record_frame(fixture->meta, fixture->bytes.data, fixture->bytes.size, &record) == REEL_FRAME_OK);
	return record;
}
