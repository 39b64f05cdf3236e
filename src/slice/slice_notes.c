#include "slice/slice_notes.h"

enum {
	MAX_OPENERS = 4096,
	MAX_CGROUPS = 65536,  // Nothing says when one is removed.
	UPDATE_KEY_SIZE = 16, // An EVENT_UPDATE's kind and id.
};

struct reel_saved_record {
	uint32_t type;
	uint16_t misc;
	uint64_t file; // The last that has it.
	struct reel_buffer body;
};

bool reel_notes_opens_files(uint32_t type)
{
	return type == REEL_RECORD_TIME_CONV || type == REEL_RECORD_THREAD_MAP || type == REEL_RECORD_CPU_MAP ||
	       type == REEL_RECORD_EVENT_UPDATE || type == REEL_RECORD_STAT_CONFIG;
}

static struct reel_error *save(struct reel_saved_record *saved, const struct reel_record *record)
{
	struct reel_cursor body = reel_record_body(record);
	saved->type = record->type;
	saved->misc = reel_record_misc(record);
	saved->body.size = 0;
	reel_buffer_add(&saved->body, body.at, body.left);
	return reel_buffer_check(&saved->body);
}

static bool is_replaced_by(const struct reel_saved_record *saved, const struct reel_record *record)
{
	struct reel_cursor body = reel_record_body(record);
	if (saved->type != record->type || record->type != REEL_RECORD_EVENT_UPDATE)
		return saved->type == record->type;
	return body.left >= UPDATE_KEY_SIZE && saved->body.size >= UPDATE_KEY_SIZE &&
	       !memcmp(body.at, saved->body.data, UPDATE_KEY_SIZE);
}

static struct reel_error *learn_opener(struct reel_notes *notes, const struct reel_record *record)
{
	REEL_EACH(saved, &notes->openers)
		if (is_replaced_by(saved, record))
			return save(saved, record);
	if (notes->openers.count == MAX_OPENERS)
		return NULL;
	REEL_TRY_ALLOC(reel_vec_resize(&notes->openers, notes->openers.count + 1));
	return save(reel_vec_last(&notes->openers), record);
}

static void forget(struct reel_table *table, uint64_t key)
{
	struct reel_saved_record *saved = reel_table_get(table, key);
	if (saved)
		reel_buffer_release(&saved->body);
	free(saved);
	reel_table_remove(table, key);
}

/** Keeps the cgroups that the current file has named, or none if those are most. */
static struct reel_error *thin_cgroups(struct reel_notes *notes)
{
	REEL_LOCAL_VEC(uint64_t) unused = { 0 };
	for (int all = 0; all < 2 && unused.count < MAX_CGROUPS / 2; all++) {
		REEL_EACH_ENTRY(slot, &notes->cgroups)
			if (all || ((struct reel_saved_record *)slot->value.pointer)->file != notes->file)
				REEL_TRY_ALLOC(reel_vec_push(&unused, slot->key));
	}
	REEL_EACH(id, &unused)
		forget(&notes->cgroups, *id);
	return NULL;
}

static struct reel_error *learn_keyed(struct reel_table *table, uint64_t key, const struct reel_record *record,
				      uint64_t file)
{
	union reel_value *value = reel_table_put(table, key);
	REEL_TRY_ALLOC(value);
	if (!value->pointer && !(value->pointer = calloc(1, sizeof(struct reel_saved_record)))) {
		reel_table_remove(table, key);
		return reel_error_nomem();
	}
	struct reel_saved_record *saved = value->pointer;
	saved->file = file;
	return save(saved, record);
}

struct reel_error *reel_notes_learn(struct reel_notes *notes, const struct reel_record *record, bool is_written)
{
	uint64_t file = is_written ? notes->file : 0;
	struct reel_fork_record exit;
	if (record->type == REEL_RECORD_CGROUP) {
		struct reel_cursor body = reel_record_body(record);
		if (notes->cgroups.count >= MAX_CGROUPS)
			REEL_TRY(thin_cgroups(notes));
		return learn_keyed(&notes->cgroups, reel_cursor_u64(&body), record, file);
	}
	if (record->type == REEL_RECORD_NAMESPACES) {
		struct reel_cursor body = reel_record_body(record);
		reel_cursor_u32(&body);
		return learn_keyed(&notes->namespaces, reel_cursor_u32(&body), record, file);
	}
	if (record->type == REEL_RECORD_EXIT && notes->namespaces.count && reel_fork_decode(record, &exit))
		forget(&notes->namespaces, exit.tid);
	return reel_notes_opens_files(record->type) ? learn_opener(notes, record) : NULL;
}

void reel_notes_start_file(struct reel_notes *notes, struct reel_buffer *out)
{
	notes->file++;
	REEL_EACH(saved, &notes->openers) {
		size_t begin = reel_record_begin(out, saved->type, saved->misc);
		reel_buffer_add(out, saved->body.data, saved->body.size);
		reel_record_end(out, begin, NULL, NULL);
	}
}

static void restate(const struct reel_notes *notes, struct reel_saved_record *saved, const struct reel_record *sample,
		    const struct reel_restatement *to)
{
	if (!saved || saved->file == notes->file)
		return;
	saved->file = notes->file;
	struct reel_origin origin = {
		.pid = reel_sample_pid(sample), .tid = reel_sample_tid(sample), .cpu = to->cpu, .time = to->time
	};
	size_t begin = reel_record_begin(to->out, saved->type, saved->misc | REEL_MISC_RESTATED);
	reel_buffer_add(to->out, saved->body.data, saved->body.size);
	reel_record_end(to->out, begin, to->event, &origin);
}

void reel_notes_restate(struct reel_notes *notes, const struct reel_record *sample, const struct reel_restatement *to)
{
	struct reel_sample fields;
	restate(notes, reel_table_get(&notes->namespaces, reel_sample_tid(sample)), sample, to);
	if (sample->event->attr.sample_type & PERF_SAMPLE_CGROUP && reel_sample_decode(sample, &fields))
		restate(notes, reel_table_get(&notes->cgroups, fields.cgroup), sample, to);
}

static void release_table(struct reel_table *table)
{
	REEL_EACH_ENTRY(slot, table) {
		reel_buffer_release(&((struct reel_saved_record *)slot->value.pointer)->body);
		free(slot->value.pointer);
	}
	reel_table_release(table);
}

void reel_notes_release(struct reel_notes *notes)
{
	REEL_EACH(saved, &notes->openers)
		reel_buffer_release(&saved->body);
	reel_vec_release(&notes->openers);
	release_table(&notes->cgroups);
	release_table(&notes->namespaces);
}
