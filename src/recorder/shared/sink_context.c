#include "recorder/shared/sink_context.h"

#include "os/host_clock.h"

struct reel_writer_options reel_sink_context_writer_options(const struct reel_sink_context *sink_context)
{
	return (struct reel_writer_options){
		.form = sink_context->settings->directory ? REEL_FORM_DIRECTORY : REEL_FORM_FILE,
		.zstd_level = sink_context->settings->compression,
		.observer = sink_context->settings->observer,
	};
}

struct reel_error *reel_sink_context_renew_clock(struct reel_meta *meta)
{
	struct reel_clock_reference clock;
	if (!reel_meta_clock(meta, &clock))
		return NULL;
	uint64_t before = reel_host_clock_now((clockid_t)clock.clockid);
	clock.wall_ns = reel_clock_now(CLOCK_REALTIME);
	clock.clock_ns = before + (reel_host_clock_now((clockid_t)clock.clockid) - before) / 2;
	return reel_meta_set_clock(meta, &clock);
}

struct reel_error *reel_sink_context_edge(const struct reel_sink_context *sink_context, struct reel_range range,
					  struct reel_buffer *records)
{
	REEL_EACH(hook, sink_context->hooks)
		if (hook->edge)
			REEL_TRY(hook->edge(hook->context, range, records));
	return reel_buffer_check(records);
}

struct reel_error *reel_sink_context_pack(const struct reel_sink_context *sink_context, struct reel_bytes records,
					  struct reel_range range, struct reel_chunks *chunks)
{
	REEL_LOCAL(reel_packer) packer = { .writer.pool = sink_context->pool };
	REEL_TRY(reel_packer_add_bytes(&packer, sink_context->meta, records, range));
	uint64_t sequence = UINT64_MAX - packer.made.count;
	REEL_EACH(made, &packer.made) {
		// Copied out, or a few bytes would hold a whole pool block for as long as the disk takes.
		struct reel_chunk model = **made;
		model.home = NULL;
		model.summary.sequence = sequence++;
		REEL_AUTO(reel_chunk) chunk = reel_chunk_new(&model);
		REEL_TRY_ALLOC(chunk);
		REEL_TRY(reel_chunks_add(chunks, chunk));
	}
	return NULL;
}
