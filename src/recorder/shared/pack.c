#include "recorder/shared/pack.h"

#include "format/task_records.h"

#define MAX_TASK_CHUNK REEL_KIB(128)

static struct reel_error *keep(struct reel_packer *packer, struct reel_chunk *made, struct reel_chunk_summary *summary)
{
	REEL_AUTO(reel_chunk) chunk = made;
	*summary = (struct reel_chunk_summary){ 0 };
	REEL_TRY_ALLOC(chunk);
	return reel_chunks_add(&packer->made, chunk);
}

static struct reel_error *flush_others(struct reel_packer *packer)
{
	packer->room = NULL;
	packer->room_size = 0;
	if (!packer->others.records)
		return NULL;
	packer->others.cpu = REEL_NO_ID;
	return keep(packer, reel_chunk_writer_commit(&packer->writer, &packer->others), &packer->others);
}

static struct reel_error *flush_tasks(struct reel_packer *packer)
{
	if (!packer->tasks.records)
		return NULL;
	packer->tasks.cpu = REEL_NO_ID;
	packer->tasks.is_tasks = true;
	struct reel_chunk model = {
		.summary = packer->tasks,
		.data = packer->task_bytes.data,
		.stored_size = packer->tasks.size,
		.account = reel_chunk_pool_account(packer->writer.pool),
	};
	packer->task_bytes.size = 0;
	return keep(packer, reel_chunk_new(&model), &packer->tasks);
}

struct reel_error *reel_packer_add(struct reel_packer *packer, const struct reel_record *record)
{
	if (REEL_UNLIKELY(reel_record_changes_tasks(record->type))) {
		reel_buffer_add(&packer->task_bytes, record->data, record->size);
		REEL_TRY(reel_buffer_check(&packer->task_bytes));
		reel_chunk_summary_add(&packer->tasks, record);
		return packer->tasks.size >= MAX_TASK_CHUNK ? flush_tasks(packer) : NULL;
	}
	if (REEL_UNLIKELY(packer->others.size + (size_t)record->size > packer->room_size)) {
		if (record->size > REEL_MAX_RECORD_SIZE)
			return reel_error_new(REEL_ERR_UNSUPPORTED, "a record of %u bytes cannot be kept",
					      record->size);
		REEL_TRY(flush_others(packer));
		REEL_TRY_ALLOC(packer->room = reel_chunk_writer_room(&packer->writer, &packer->room_size));
	}
	memcpy(packer->room + packer->others.size, record->data, record->size);
	reel_chunk_summary_add(&packer->others, record);
	if (REEL_UNLIKELY(record->type == REEL_RECORD_LOST))
		packer->others.lost += reel_lost_count(record);
	return NULL;
}

struct reel_error *reel_packer_flush(struct reel_packer *packer)
{
	REEL_TRY(flush_others(packer));
	return flush_tasks(packer);
}

struct reel_error *reel_packer_add_bytes(struct reel_packer *packer, const struct reel_meta *meta,
					 struct reel_bytes records, struct reel_range range)
{
	REEL_LOCAL(reel_buffer) copy = { 0 };
	for (struct reel_record record; reel_records_next(meta, &records, &record);) {
		uint64_t time = REEL_MAX(range.start, REEL_MIN(record.key.time, range.end - 1));
		if (time != record.key.time) {
			copy.size = 0;
			reel_buffer_add(&copy, record.data, record.size);
			REEL_TRY(reel_buffer_check(&copy));
			reel_record_patch_time(&record, copy.data, time);
			record.data = copy.data;
			record.key.time = time;
		}
		REEL_TRY(reel_packer_add(packer, &record));
	}
	REEL_TRY(reel_packer_flush(packer));
	return records.size ?
		       reel_error_new(REEL_ERR_CORRUPT, "an added record is malformed, or of no declared event") :
		       NULL;
}

void reel_packer_release(struct reel_packer *packer)
{
	reel_chunk_writer_release(&packer->writer);
	reel_buffer_release(&packer->task_bytes);
	reel_chunks_release(&packer->made);
}
