/* Adds records to the block that each output file is filling. writer_form.c writes what lies around them. */
#include <unistd.h>

#include "os/io.h"
#include "store/writer_state.h"

enum {
	PLAIN_BLOCK = 256 << 10, // Still in the cache when it is written, and little to read for a seek.
	COMPRESSED_BLOCK = 1 << 20,
	SMALLEST_BLOCK = 16 << 10,
	DIRECTORY_MEMORY = 16 << 20, // For the blocks of all its files.
	DEFAULT_MAX_FILES = 256,
	SPARE_DESCRIPTORS = 64,
	ROUND_SIZE = REEL_RECORD_HEADER_SIZE,
	MAX_ALIGNED_SIZE = REEL_MAX_RECORD_SIZE & ~7,
};

static bool has_counters(const struct reel_meta *meta)
{
	REEL_EACH(event, &meta->events)
		if ((*event)->attr.sample_type & PERF_SAMPLE_READ)
			return true;
	return false;
}

static struct reel_error *choose_ids(const struct reel_meta *meta, struct reel_writer_options *options)
{
	bool is_piped =
		options->form == REEL_FORM_PIPE || (options->form == REEL_FORM_FILE && options->always_readable);
	bool too_many = is_piped && !reel_meta_fits_pipe(meta);
	if (too_many && has_counters(meta))
		return reel_error_new(REEL_ERR_LIMIT, "an event has more counters than a pipe can name; write a file");
	options->stable_ids = (options->stable_ids || too_many) && !has_counters(meta);
	return NULL;
}

static struct reel_error *make_files(struct reel_writer *writer, const struct reel_meta *meta)
{
	uint32_t count = 1;
	if (writer->options.form == REEL_FORM_DIRECTORY) {
		uint32_t cpus = 0, online;
		if (!reel_meta_cpus(meta, &cpus, &online) || !cpus || cpus > DEFAULT_MAX_FILES)
			cpus = DEFAULT_MAX_FILES;
		count = writer->options.files ? REEL_MIN(writer->options.files, REEL_MAX_CPUS) : cpus;
		uint64_t limit = reel_io_raise_file_limit(2 * (uint64_t)count + SPARE_DESCRIPTORS);
		count = (uint32_t)REEL_MAX(REEL_MIN(count, limit / 2), 1);
	}
	REEL_TRY_ALLOC(reel_vec_resize(&writer->files, count));
	REEL_EACH(file, &writer->files)
		*file = (struct reel_block_file){ .fd = -1, .records.swap = meta->swap };
	writer->last_file = writer->files.items;

	size_t block_size = writer->options.zstd_level ? COMPRESSED_BLOCK : PLAIN_BLOCK;
	size_t share = REEL_MAX(DIRECTORY_MEMORY / count, SMALLEST_BLOCK);
	writer->blocks = (struct reel_blocks){
		.zstd_level = writer->options.zstd_level,
		.threads = REEL_MAX(writer->options.threads, 1),
		.swap = meta->swap,
		.is_indexed = writer->options.form == REEL_FORM_FILE,
		.block_size = REEL_MIN(block_size, share),
	};
	return NULL;
}

struct reel_error *reel_writer_open(int fd, const char *name, const struct reel_meta *meta,
				    const struct reel_writer_options *options, struct reel_writer **writer)
{
	if (options->zstd_level > REEL_MAX_ZSTD_LEVEL)
		return reel_error_new(REEL_ERR_USAGE, "compression levels go up to %d", REEL_MAX_ZSTD_LEVEL);
	REEL_AUTO(reel_writer) made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made && (made->name = strdup(name)));
	made->fd = fd;
	made->options = *options;
	REEL_TRY(choose_ids(meta, &made->options));
	REEL_TRY(reel_description_init(&made->description, meta, made->options.stable_ids, options->observer));
	if (options->lists_build_ids)
		REEL_TRY(reel_description_set(&made->description, REEL_FEATURE_BUILD_ID, (struct reel_bytes){ 0 }));
	REEL_TRY(reel_description_set(&made->description, REEL_FEATURE_COVERAGE, options->coverage));
	REEL_TRY(make_files(made, meta));
	REEL_TRY_ALLOC(reel_vec_resize(&made->has_samples, meta->events.count));
	REEL_TRY(reel_writer_start_form(made));
	*writer = REEL_TAKE(made);
	return NULL;
}

void reel_writer_free(struct reel_writer *writer)
{
	if (!writer)
		return;
	REEL_EACH(file, &writer->files) {
		if (file->fd >= 0 && file->fd != writer->fd)
			close(file->fd);
		free(file->name);
		reel_buffer_release(&file->records);
	}
	reel_vec_release(&writer->files);
	reel_vec_release(&writer->aux_records);
	reel_vec_release(&writer->has_samples);
	reel_blocks_release(&writer->blocks);
	reel_description_release(&writer->description);
	free(writer->name);
	free(writer);
}

static void put_round(struct reel_writer *writer, struct reel_block_file *file)
{
	if (writer->options.form == REEL_FORM_DIRECTORY) // perf reads its files in turns, so markers would lie.
		return;
	writer->filling_files += !file->records.size;
	writer->buffered += ROUND_SIZE;
	reel_record_end(&file->records, reel_record_begin(&file->records, REEL_RECORD_FINISHED_ROUND, 0), NULL, NULL);
}

static struct reel_error *seal(struct reel_writer *writer, struct reel_block_file *file)
{
	if (!file->records.size)
		return NULL;
	put_round(writer, file);
	writer->buffered -= file->records.size;
	writer->filling_files--;
	return reel_blocks_seal(&writer->blocks, file);
}

static struct reel_error *seal_all(struct reel_writer *writer)
{
	for (size_t i = 0; i < writer->files.count && writer->filling_files; i++)
		REEL_TRY(seal(writer, &writer->files.items[i]));
	return reel_blocks_drain(&writer->blocks);
}

/** Picks a directory's file by CPU. Records of equal time share a file, as only there is their order kept. */
static struct reel_error *choose_file(struct reel_writer *writer, const struct reel_record *record)
{
	uint64_t time = record->key.time;
	if (!time || !writer->description.meta->events.items[0]->layout.trailer_time) {
		writer->last_file = writer->files.items;
	} else if (time != writer->last_time) {
		uint32_t cpu = reel_record_origin(record).cpu;
		writer->last_file = &writer->files.items[cpu == REEL_NO_ID ? 0 : cpu % writer->files.count];
	}
	writer->last_time = time;
	return writer->last_file->fd < 0 ? reel_writer_open_file(writer, writer->last_file) : NULL;
}

/** The earlier of two times, where 0 stands for none. */
REEL_INLINE uint64_t earlier(uint64_t a, uint64_t b)
{
	return a - 1 < b - 1 ? a : b;
}

REEL_INLINE void note_time(struct reel_index_block *block, uint64_t time)
{
	block->first_time = earlier(block->first_time, time);
	block->last_time = REEL_MAX(block->last_time, time);
	block->flags |= time ? 0 : REEL_INDEX_HAS_STATE;
}

REEL_INLINE void note_if_first(struct reel_index_block *block, bool *has_come)
{
	if (REEL_UNLIKELY(!*has_come)) {
		block->flags |= REEL_INDEX_IS_NOTABLE;
		*has_come = true;
	}
}

/** Copies the record to the end of the file's block, where it will take `size` bytes. */
REEL_INLINE uint8_t *copy_record(struct reel_writer *writer, struct reel_block_file *file,
				 const struct reel_record *record, size_t size)
{
	uint8_t *copy = reel_buffer_room(&file->records, size);
	if (REEL_UNLIKELY(!copy))
		return NULL;
	memcpy(copy, record->data, record->size);
	writer->filling_files += !file->records.size;
	file->records.size += size;
	writer->buffered += size;
	writer->totals.records++;
	return copy;
}

static uint64_t stable_id(const struct reel_writer *writer, const struct reel_record *record)
{
	const struct reel_event *event = writer->description.meta->events.items[record->event->index];
	return event->ids.count ? event->ids.items[0] : 0;
}

static void stabilise(const struct reel_writer *writer, const struct reel_record *record, uint8_t *copy)
{
	uint64_t id = stable_id(writer, record);
	size_t in_body = record->type == REEL_RECORD_LOST ? REEL_RECORD_HEADER_SIZE : 0;
	if (record->type == REEL_RECORD_THROTTLE || record->type == REEL_RECORD_UNTHROTTLE)
		in_body = REEL_RECORD_HEADER_SIZE + sizeof(uint64_t);
	if (in_body && in_body + sizeof id <= record->size)
		reel_store64(copy + in_body, id, writer->blocks.swap);
	reel_record_patch_id(record, copy, id);
}

/** An EVENT_UPDATE names its event by any of its ids, which the output may no longer list. */
static void stabilise_update(const struct reel_writer *writer, const struct reel_record *record, uint8_t *copy)
{
	enum { ID_AT = REEL_RECORD_HEADER_SIZE + sizeof(uint64_t) };
	if (record->size < ID_AT + sizeof(uint64_t))
		return;
	const struct reel_meta *meta = writer->description.meta;
	const struct reel_event *event = reel_meta_event_by_id(meta, reel_load64(copy + ID_AT, meta->swap));
	if (event)
		reel_store64(copy + ID_AT, event->ids.items[0], meta->swap);
}

static bool is_writers_own(const struct reel_writer *writer, uint32_t type)
{
	switch (type) {
	case REEL_RECORD_HEADER_ATTR:
	case REEL_RECORD_HEADER_EVENT_TYPE:
	case REEL_RECORD_HEADER_TRACING_DATA:
	case REEL_RECORD_HEADER_FEATURE:
	case REEL_RECORD_FINISHED_ROUND:
	case REEL_RECORD_FINISHED_INIT:
	case REEL_RECORD_COMPRESSED:
	case REEL_RECORD_COMPRESSED2:
		return true;
	default:
		return type == REEL_RECORD_ID_INDEX && writer->options.stable_ids;
	}
}

static bool can_carry(const struct reel_writer *writer, const struct reel_record *record)
{
	if (record->type == REEL_RECORD_AUXTRACE)
		return writer->options.form != REEL_FORM_DIRECTORY;
	return record->size <= MAX_ALIGNED_SIZE &&
	       (record->type < REEL_RECORD_CALLCHAIN_DEFERRED ||
		(record->type >= REEL_RECORD_HEADER_ATTR && record->type < REEL_RECORD_FINISHED_INIT));
}

/** perf finds a payload by its offset in the file, so it lies outside all blocks, and the file gets no time index. */
static struct reel_error *add_aux(struct reel_writer *writer, const struct reel_record *record)
{
	struct reel_block_file *file = writer->files.items;
	REEL_TRY(seal_all(writer));
	writer->blocks.is_indexed = false;
	struct reel_extent place = { file->offset, reel_load16(record->data + 6, writer->blocks.swap) };
	REEL_TRY_ALLOC(reel_vec_push(&writer->aux_records, place));
	writer->totals.records++;
	return reel_blocks_write(&writer->blocks, file, (struct reel_bytes){ record->data, record->size });
}

/** Old perf and hiperf wrote records of any length, and the newest perf stops at those that are not aligned. */
static uint8_t *copy_aligned(struct reel_writer *writer, struct reel_block_file *file, const struct reel_record *record)
{
	size_t size = reel_align8(record->size);
	uint8_t *copy = copy_record(writer, file, record, size);
	if (REEL_LIKELY(size == record->size) || !copy)
		return copy;
	size_t trailer = reel_record_trailer_end(record) == record->size ? record->event->layout.trailer_size : 0;
	memmove(copy + size - trailer, copy + record->size - trailer, trailer);
	memset(copy + record->size - trailer, 0, size - record->size);
	reel_store16(copy + 6, (uint16_t)size, writer->blocks.swap);
	return copy;
}

static struct reel_error *add_other(struct reel_writer *writer, struct reel_block_file *file,
				    const struct reel_record *record)
{
	if (is_writers_own(writer, record->type))
		return NULL;
	if (!can_carry(writer, record)) {
		if (!writer->totals.dropped_records++)
			writer->dropped_type = record->type;
		return NULL;
	}
	if (record->type == REEL_RECORD_AUXTRACE)
		return add_aux(writer, record);

	struct reel_record aligned = *record;
	uint8_t *copy = copy_aligned(writer, file, record);
	REEL_TRY_ALLOC(aligned.data = copy);
	aligned.size = (uint32_t)reel_align8(record->size);
	if (writer->options.stable_ids && record->type == REEL_RECORD_EVENT_UPDATE)
		stabilise_update(writer, &aligned, copy);
	else if (writer->options.stable_ids)
		stabilise(writer, &aligned, copy);
	bool is_timed = record->type < REEL_RECORD_KERNEL_END && record->event->layout.trailer_time;
	note_time(&file->block, is_timed ? record->key.time : 0);
	if (reel_record_changes_tasks(record->type) || record->type == REEL_RECORD_CGROUP ||
	    record->type == REEL_RECORD_NAMESPACES)
		file->block.flags |= REEL_INDEX_HAS_STATE;
	if (record->type == REEL_RECORD_SWITCH || record->type == REEL_RECORD_SWITCH_CPU_WIDE)
		note_if_first(&file->block, &writer->has_switches[record->type == REEL_RECORD_SWITCH_CPU_WIDE]);
	else
		file->block.flags |= REEL_INDEX_IS_NOTABLE;
	return NULL;
}

REEL_INLINE struct reel_error *add_sample(struct reel_writer *writer, struct reel_block_file *file,
					  const struct reel_record *record)
{
	bool is_aligned = !(record->size % sizeof(uint64_t)) || record->size > MAX_ALIGNED_SIZE;
	uint8_t *copy = REEL_LIKELY(is_aligned) ? copy_record(writer, file, record, record->size) :
						  copy_aligned(writer, file, record);
	REEL_TRY_ALLOC(copy);
	if (writer->options.stable_ids)
		reel_record_patch_id(record, copy, stable_id(writer, record));
	uint64_t time = record->event->layout.time ? record->key.time : 0;
	note_time(&file->block, time);
	note_if_first(&file->block, &writer->has_samples.items[record->event->index]);
	file->block.samples++;
	writer->totals.samples++;
	if (REEL_LIKELY(time < REEL_FAKE_TIME)) {
		writer->totals.first_sample_time = earlier(writer->totals.first_sample_time, time);
		writer->totals.last_sample_time = REEL_MAX(writer->totals.last_sample_time, time);
	}
	return NULL;
}

struct reel_error *reel_writer_add_all(struct reel_writer *writer, const struct reel_record *records, size_t count)
{
	enum { AHEAD = 16, CACHE_LINE = 64 };
	writer->has_open_round |= count > 0;
	for (size_t i = 0; i < count; i++) {
		if (i + AHEAD < count) { // Sorted records lie scattered in memory.
			const struct reel_record *soon = &records[i + AHEAD];
			__builtin_prefetch(soon->data);
			__builtin_prefetch(soon->data + CACHE_LINE);
			__builtin_prefetch(soon->data + soon->size - 1);
		}
		if (writer->files.count > 1)
			REEL_TRY(choose_file(writer, &records[i]));
		struct reel_block_file *file = writer->last_file;
		REEL_TRY(REEL_LIKELY(records[i].type == REEL_RECORD_SAMPLE) ? add_sample(writer, file, &records[i]) :
									      add_other(writer, file, &records[i]));
		if (REEL_UNLIKELY(file->records.size >= writer->blocks.block_size))
			REEL_TRY(seal(writer, file));
	}
	return NULL;
}

struct reel_error *reel_writer_add(struct reel_writer *writer, const struct reel_record *record)
{
	return reel_writer_add_all(writer, record, 1);
}

struct reel_error *reel_writer_set_feature(struct reel_writer *writer, unsigned feature, struct reel_bytes body)
{
	return reel_description_set(&writer->description, feature, body);
}

struct reel_error *reel_writer_add_build_id(struct reel_writer *writer, const struct reel_build_id_entry *entry)
{
	bool as_record = writer->options.form == REEL_FORM_PIPE;
	REEL_LOCAL(reel_buffer) bytes = { .swap = writer->blocks.swap };
	reel_build_id_entry_encode(entry, as_record ? REEL_RECORD_HEADER_BUILD_ID : 0, &bytes);
	REEL_TRY(reel_buffer_check(&bytes));
	if (!bytes.size)
		return NULL;
	if (!as_record)
		return reel_description_append(&writer->description, REEL_FEATURE_BUILD_ID, reel_buffer_bytes(&bytes));
	return reel_writer_add(writer, &(struct reel_record){ .data = bytes.data,
							      .event = writer->description.meta->events.items[0],
							      .size = (uint32_t)bytes.size,
							      .type = REEL_RECORD_HEADER_BUILD_ID });
}

struct reel_error *reel_writer_flush(struct reel_writer *writer)
{
	if (writer->has_open_round) // perf lets go of a record only at the second marker after it.
		put_round(writer, writer->files.items);
	writer->has_open_round = false;
	REEL_TRY(seal_all(writer));
	return reel_writer_put_back(writer);
}

struct reel_error *reel_writer_finish(struct reel_writer *writer)
{
	writer->has_open_round |= !writer->totals.records; // perf takes a file with no data for unfinished.
	REEL_TRY(reel_writer_flush(writer));
	REEL_TRY(reel_writer_end_form(writer));
	writer->is_finished = true;
	if (writer->totals.dropped_records) {
		const char *type = reel_record_type_name(writer->dropped_type);
		reel_note(writer->options.observer,
			  "left out %s records that perf 6.1 cannot read in this form, the first of type %u (%s)",
			  reel_format_count(writer->totals.dropped_records).text, writer->dropped_type,
			  type ? type : "unknown");
	}
	return NULL;
}

uint64_t reel_writer_size_bound(const struct reel_writer *writer, uint64_t more)
{
	enum { NEW_FEATURE = 16 };
	const struct reel_blocks *blocks = &writer->blocks;
	if (writer->is_finished)
		return blocks->written;
	// Each file ends in a short block, and the last markers can make another.
	uint64_t files = REEL_MIN(writer->files.count, writer->filling_files + more / REEL_RECORD_HEADER_SIZE);
	uint64_t count = blocks->waiting_count + (writer->buffered + more) / blocks->block_size + files + 1;
	uint64_t plain = blocks->waiting_size + writer->buffered + more + (count + 1) * ROUND_SIZE;
	return blocks->written + reel_blocks_bound(blocks, plain, count) + reel_writer_end_bound(writer, count) +
	       (more ? 2 * NEW_FEATURE : 0);
}

struct reel_error *reel_writer_fits(struct reel_writer *writer, uint64_t more, uint64_t limit, bool *fits)
{
	// Compressing early makes short frames, which compress badly: do it only if much of the limit is at stake.
	enum { WORTHWHILE_SHARE = 64 };
	*fits = reel_writer_size_bound(writer, more) <= limit;
	uint64_t waiting = writer->buffered + writer->blocks.waiting_size;
	if (*fits || !writer->options.zstd_level || waiting < limit / WORTHWHILE_SHARE)
		return NULL;
	REEL_TRY(seal_all(writer));
	*fits = reel_writer_size_bound(writer, more) <= limit;
	return NULL;
}

const struct reel_writer_totals *reel_writer_totals(const struct reel_writer *writer)
{
	return &writer->totals;
}
