/* A tracepoint's format file, then a NUL, then a payload: parsed, read field by field, and printed. */
#include "format/features.h"
#include "format/tracing.h"
#include "fuzz.h"
#include "text/payload.h"

static void read_fields(const struct reel_tracepoint *tracepoint, struct reel_bytes raw)
{
	REEL_LOCAL(reel_buffer) copies = { 0 };
	for (size_t i = 0; i < tracepoint->field_count; i++) {
		uint64_t number;
		struct reel_bytes bytes;
		reel_field_number(&tracepoint->fields[i], raw, &number);
		if (reel_field_bytes(&tracepoint->fields[i], raw, &bytes))
			reel_buffer_add(&copies, bytes.data, bytes.size);
		copies.size = 0;
	}
}

static struct reel_error *print(struct reel_meta *meta, struct reel_bytes raw)
{
	const struct reel_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.config = meta->tracing->tracepoints[0].id,
					.sample_type = PERF_SAMPLE_RAW };
	struct reel_event *event;
	struct reel_record record;
	REEL_LOCAL(reel_buffer) bytes = { 0 };
	REEL_LOCAL(reel_buffer) text = { 0 };
	REEL_AUTO(reel_payloads) payloads = reel_payloads_new();
	REEL_TRY_ALLOC(payloads);
	REEL_TRY(reel_meta_add_event(meta, &attr, NULL, &event));
	REEL_TRY(reel_payloads_add(payloads, meta));
	if (reel_sample_encode(event, &(struct reel_sample){ .raw = raw }, &bytes) &&
	    reel_record_frame(meta, bytes.data, bytes.size, &record) == REEL_FRAME_OK)
		reel_payload_print(payloads, &record, NULL, &text);
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	REEL_AUTO_FREE char *format = reel_fuzz_text(data, size);
	struct reel_bytes raw = { data + strlen(format), size - strlen(format) };
	const struct reel_tracepoint tracepoint = { .system = "fuzz", .format = format };
	const struct reel_tracing tracing = {
		.long_size = 8, .page_size = 4096, .tracepoints = &tracepoint, .count = 1
	};
	REEL_LOCAL(reel_buffer) blob = { 0 };
	REEL_AUTO(reel_meta) meta = reel_meta_new(false);
	reel_tracing_encode(&tracing, &blob);
	if (meta && reel_fuzz_passes(reel_meta_set_built(meta, REEL_FEATURE_TRACING_DATA, &blob)) &&
	    meta->tracing->count) {
		read_fields(meta->tracing->tracepoints, raw);
		reel_fuzz_passes(print(meta, raw));
	}
	return 0;
}
