#include "store/feed.h"

#include <zstd.h>

#include "base/units.h"
#include "format/resync.h"
#include "store/source.h"

#define DECODE_STEP REEL_KIB(256)
/* Stack dumps can shrink a few hundred times. More than this is made to fill a disk. */
#define LARGEST_RATIO 4096
#define RATIO_ALLOWANCE REEL_MIB(64)

struct reel_feed {
	struct reel_input *input; // Borrowed.
	const struct reel_observer *observer;
	struct reel_tape tape;
	ZSTD_DCtx *decoder;	    // Owned.
	struct reel_buffer decoded; // The start of a record whose rest is in a later compressed one.
	uint64_t decoded_from;	    // The offset of the compressed record that it began in.
	bool decoder_is_lost;	    // After damage, until a new frame starts.
};

void reel_feed_free(struct reel_feed *feed)
{
	if (!feed)
		return;
	reel_tape_release(&feed->tape);
	reel_buffer_release(&feed->decoded);
	ZSTD_freeDCtx(feed->decoder);
	free(feed);
}

struct reel_error *reel_feed_start(struct reel_input *input, struct reel_tape *tape,
				   const struct reel_observer *observer)
{
	struct reel_source *source = input->source;
	REEL_TRY_ALLOC(source->spill || (source->spill = reel_spill_new()));
	REEL_TRY_ALLOC(source->feed = calloc(1, sizeof *source->feed));
	*source->feed = (struct reel_feed){ .input = input, .observer = observer, .tape = *tape };
	tape->window = (struct reel_buffer){ 0 };
	REEL_TRY_ALLOC(!input->is_compressed || (source->feed->decoder = ZSTD_createDCtx()));
	return reel_source_add_segment(source, (struct reel_segment){ .kind = REEL_SEGMENT_SPILLED,
								      .file = source->files.count - 1,
								      .offset = reel_spill_size(source->spill) });
}

static struct reel_error *emit(struct reel_feed *feed, const uint8_t *data, size_t size, uint64_t offset,
			       bool is_compressed)
{
	struct reel_source *source = feed->input->source;
	struct reel_provenance from = { reel_source_size(source), offset, is_compressed };
	const struct reel_provenance *last = source->provenance.count ? reel_vec_last(&source->provenance) : NULL;
	if (!size)
		return NULL;
	if (!last || last->is_compressed != is_compressed ||
	    offset != last->offset + (is_compressed ? 0 : from.position - last->position))
		REEL_TRY_ALLOC(reel_vec_push(&source->provenance, from));
	REEL_TRY(reel_spill_append(source->spill, data, size));
	reel_vec_last(&source->segments)->size += size;
	return NULL;
}

static void add_damage(struct reel_feed *feed, uint64_t offset, uint64_t size, const char *reason)
{
	reel_input_add_damage(feed->input, (struct reel_damage){ feed->tape.name, offset, size, reason });
}

/* Only whole records go out, since plain ones can come between two compressed ones. */
static struct reel_error *emit_decoded(struct reel_feed *feed)
{
	struct reel_buffer *decoded = &feed->decoded;
	size_t whole = 0, first = 0;
	while (decoded->size - whole >= REEL_RECORD_HEADER_SIZE) {
		size_t size = reel_load16(decoded->data + whole + 6, feed->input->meta->swap);
		if (size > decoded->size - whole)
			break;
		whole = size < REEL_RECORD_HEADER_SIZE ? decoded->size : whole + size; // The scan will report it.
		first = first ? first : whole;
	}
	if (!whole)
		return NULL;
	REEL_TRY(emit(feed, decoded->data, first, feed->decoded_from, true));
	REEL_TRY(emit(feed, decoded->data + first, whole - first, feed->tape.offset, true));
	reel_buffer_consume(decoded, whole);
	feed->decoded_from = feed->tape.offset;
	return NULL;
}

static void lose_decoder(struct reel_feed *feed)
{
	feed->decoder_is_lost = true;
	feed->decoded.size = 0;
	ZSTD_DCtx_reset(feed->decoder, ZSTD_reset_session_only);
}

static struct reel_error *decompress(struct reel_feed *feed, const struct reel_record *record)
{
	struct reel_bytes payload =
		reel_compressed_payload((struct reel_bytes){ record->data, record->size }, feed->input->meta->swap);
	if (payload.size >= 4 && reel_load32(payload.data, REEL_HOST_BIG_ENDIAN) == ZSTD_MAGICNUMBER)
		feed->decoder_is_lost = false;
	if (!feed->decoded.size)
		feed->decoded_from = feed->tape.offset;
	ZSTD_inBuffer in = { payload.data, payload.size, 0 };
	for (bool is_full = true; !feed->decoder_is_lost && (is_full || in.pos < in.size);) {
		ZSTD_outBuffer out = { reel_buffer_room(&feed->decoded, DECODE_STEP), DECODE_STEP, 0 };
		REEL_TRY_ALLOC(out.dst);
		if (ZSTD_isError(ZSTD_decompressStream(feed->decoder, &out, &in))) {
			lose_decoder(feed);
			break;
		}
		feed->decoded.size += out.pos;
		is_full = out.pos == out.size;
		REEL_TRY(emit_decoded(feed));
		if (reel_vec_last(&feed->input->source->segments)->size >
		    RATIO_ALLOWANCE + LARGEST_RATIO * (feed->tape.offset + in.pos))
			return reel_error_new(REEL_ERR_LIMIT,
					      "%s expands more than %d times, which no real recording does",
					      feed->tape.name, LARGEST_RATIO);
	}
	if (feed->decoder_is_lost)
		add_damage(feed, feed->tape.offset, record->size, "compressed data that cannot be decoded");
	return NULL;
}

static struct reel_error *skip_damage(struct reel_feed *feed, bool is_cut_short)
{
	REEL_TRY(reel_tape_want(&feed->tape, 2 * REEL_RESYNC_LOOKAHEAD));
	struct reel_bytes ahead = reel_tape_ahead(&feed->tape);
	size_t limit = ahead.size - (feed->tape.has_ended ? 0 : REEL_RESYNC_LOOKAHEAD);
	size_t size =
		1 + reel_resync(feed->input->meta, (struct reel_bytes){ ahead.data + 1, ahead.size - 1 }, limit - 1);
	add_damage(feed, feed->tape.offset, size,
		   is_cut_short && size == ahead.size ? REEL_DAMAGE_CUT_SHORT : REEL_DAMAGE_NO_RECORD);
	lose_decoder(feed);
	reel_tape_skip(&feed->tape, size);
	return NULL;
}

/* Takes all whole records that are ahead. */
static struct reel_error *unwrap(struct reel_feed *feed)
{
	for (struct reel_bytes ahead; (ahead = reel_tape_ahead(&feed->tape)).size;) {
		struct reel_record record;
		enum reel_frame_status status = reel_record_frame(feed->input->meta, ahead.data, ahead.size, &record);
		bool is_sane = reel_header_is_sane(feed->input->meta, ahead);
		if (status == REEL_FRAME_SHORT && is_sane && !feed->tape.has_ended)
			break;
		if (status == REEL_FRAME_SHORT || status == REEL_FRAME_BAD_HEADER || !is_sane) {
			REEL_TRY(skip_damage(feed, is_sane));
			continue;
		}
		if (record.type == REEL_RECORD_COMPRESSED || record.type == REEL_RECORD_COMPRESSED2)
			REEL_TRY(decompress(feed, &record));
		else
			REEL_TRY(emit(feed, record.data, record.size, feed->tape.offset, false));
		reel_tape_skip(&feed->tape, record.size);
	}
	return NULL;
}

static struct reel_error *take_ahead(struct reel_feed *feed)
{
	struct reel_bytes ahead = reel_tape_ahead(&feed->tape);
	if (feed->input->is_stream)
		feed->input->stored_size = feed->tape.offset + ahead.size;
	if (feed->decoder)
		return unwrap(feed);
	REEL_TRY(emit(feed, ahead.data, ahead.size, feed->tape.offset, false));
	reel_tape_skip(&feed->tape, ahead.size);
	return NULL;
}

struct reel_error *reel_feed_advance(struct reel_input *input, uint64_t enough, int patience)
{
	struct reel_feed *feed = input->source->feed;
	struct reel_tape *tape = &feed->tape;
	uint64_t start = reel_source_size(input->source), deadline = 0;
	REEL_TRY(take_ahead(feed));
	while (!tape->has_ended) {
		uint64_t moved = reel_source_size(input->source) - start, now = reel_clock_now(CLOCK_MONOTONIC);
		if (enough == REEL_FEED_ALL) {
			REEL_TRY(reel_progress(feed->observer, feed->decoder ? "decompressing" : "receiving",
					       tape->offset, tape->end));
		} else if (moved) {
			deadline = deadline ? deadline : now + REEL_MS(patience);
			if (moved >= enough ||
			    !reel_tape_is_ready(tape, (int)(reel_sub_saturating(deadline, now) / REEL_MS(1))))
				return NULL;
		}
		REEL_TRY(reel_tape_read(tape));
		REEL_TRY(take_ahead(feed));
	}
	if (feed->decoded.size)
		add_damage(feed, feed->decoded_from, feed->decoded.size, REEL_DAMAGE_CUT_SHORT);
	reel_feed_free(REEL_TAKE(input->source->feed));
	return NULL;
}
