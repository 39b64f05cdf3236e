#include "rewrite/outer_records.h"

#include "base/hash.h"
#include "format/task_records.h"
#include "sched/events.h"

/** A thread can still switch for a while after its EXIT. */
#define AFTERLIFE REEL_SECONDS(2)
/** A block request that was merged into another never completes. */
#define REQUEST_LIFETIME REEL_SECONDS(30)

enum { MOST_LATER_REQUESTS = 4096, SWITCHES_TO_SETTLE = 2 };
enum role { ROLE_OWN, ROLE_NAMED, ROLE_ALLOCATED, ROLE_ISSUED };

/** The fields are borrowed, and NULL where the event lacks them. */
struct reel_outer_event {
	const struct reel_event *event;
	const struct reel_field *own, *named, *device, *sector;
	bool is_switch, allocates, completes;
};

struct nearest {
	struct reel_record record;
	enum role role;
	uint32_t capacity;
	uint8_t bytes[];
};

static const struct reel_field *field_of(const struct reel_event *event, const char *name)
{
	return event->tracepoint ? reel_tracepoint_field(event->tracepoint, name) : NULL;
}

static struct reel_outer_event describe(const struct reel_event *event)
{
	bool is_request = !strncmp(event->name, "block:", strlen("block:"));
	return (struct reel_outer_event){
		.event = event,
		.own = field_of(event, "prev_pid") ?: field_of(event, "common_pid"),
		.named = field_of(event, "next_pid") ?: field_of(event, "pid"),
		.device = is_request ? field_of(event, "dev") : NULL,
		.sector = is_request ? field_of(event, "sector") : NULL,
		.is_switch = field_of(event, "next_pid"),
		.allocates = strstr(event->name, "block_getrq"),
		.completes = strstr(event->name, "block_rq_complete"),
	};
}

static struct reel_outer_event event_of(const struct reel_outer_records *outer, const struct reel_record *record)
{
	const struct reel_event *event = record->event;
	if (record->type != REEL_RECORD_SAMPLE)
		return (struct reel_outer_event){ 0 };
	bool is_listed = event->kind < outer->events.count && outer->events.items[event->kind].event == event;
	return is_listed ? outer->events.items[event->kind] : describe(event);
}

void reel_outer_records_threads(const struct reel_outer_records *outer, const struct reel_record *record,
				uint32_t tids[2])
{
	struct reel_outer_event fields = event_of(outer, record);
	struct reel_bytes raw = fields.event ? reel_sample_raw(record) : (struct reel_bytes){ 0 };
	struct reel_fork_record life;
	bool is_life = record->type == REEL_RECORD_FORK || record->type == REEL_RECORD_EXIT;
	tids[0] = is_life && reel_fork_decode(record, &life) ? life.tid : reel_record_origin(record).tid;
	if (tids[0] == REEL_NO_ID && fields.own) // A dying thread has given its id back.
		tids[0] = reel_pid_map_local(&outer->pids, reel_sched_id(fields.own, raw));
	tids[1] = fields.named ? reel_pid_map_local(&outer->pids, reel_sched_id(fields.named, raw)) : REEL_NO_ID;
}

static uint64_t key_of(uint64_t kind, enum role role, uint64_t id)
{
	const uint64_t words[] = { kind, role, id };
	return reel_hash_bytes(words, sizeof words);
}

static struct reel_error *keep(struct reel_outer_records *outer, const struct reel_record *record, uint64_t kind,
			       enum role role, uint64_t id)
{
	union reel_value *slot = reel_table_put(&outer->nearest, key_of(kind, role, id));
	REEL_TRY_ALLOC(slot);
	if (slot->pointer && !outer->is_before)
		return NULL;
	struct nearest *nearest = slot->pointer;
	if (!nearest || nearest->capacity < record->size) {
		REEL_TRY_ALLOC(nearest = realloc(nearest, sizeof *nearest + record->size));
		nearest->capacity = record->size;
		slot->pointer = nearest;
	}
	nearest->record = *record;
	nearest->record.data = memcpy(nearest->bytes, record->data, record->size);
	nearest->role = role;
	return NULL;
}

static struct reel_error *see_request(struct reel_outer_records *outer, const struct reel_record *record,
				      const struct reel_outer_event *fields)
{
	uint64_t device = 0, sector = 0;
	reel_field_number(fields->device, reel_sample_raw(record), &device);
	reel_field_number(fields->sector, reel_sample_raw(record), &sector);
	sector = sector == UINT64_MAX ? 0 : sector; // A flush has no sector, which the events write in two ways.
	if (!outer->is_before)
		return fields->completes && outer->requests++ < MOST_LATER_REQUESTS ?
			       keep(outer, record, device, ROLE_ISSUED, sector) :
			       NULL;
	if (!fields->completes)
		return keep(outer, record, device, fields->allocates ? ROLE_ALLOCATED : ROLE_ISSUED, sector);
	for (enum role role = ROLE_ALLOCATED; role <= ROLE_ISSUED; role++) {
		free(reel_table_get(&outer->nearest, key_of(device, role, sector)));
		reel_table_remove(&outer->nearest, key_of(device, role, sector));
	}
	return NULL;
}

static struct reel_error *follow_life(struct reel_outer_records *outer, const struct reel_record *record, uint32_t tid)
{
	bool is_gone = outer->is_before ?
			       record->type == REEL_RECORD_EXIT && outer->edge - record->key.time > AFTERLIFE :
			       record->type == REEL_RECORD_FORK;
	if (!is_gone && outer->is_before)
		reel_table_remove(&outer->outsiders, tid);
	union reel_value *since = is_gone ? reel_table_put(&outer->outsiders, tid) : NULL;
	REEL_TRY_ALLOC(since || !is_gone);
	if (since && !since->number)
		since->number = record->key.time;
	return NULL;
}

static struct reel_error *count_switch(struct reel_outer_records *outer, uint32_t tid)
{
	union reel_value *count = reel_table_put(&outer->switches, tid);
	REEL_TRY_ALLOC(count);
	count->number++;
	return NULL;
}

static struct reel_error *see_sample(struct reel_outer_records *outer, const struct reel_record *record)
{
	uint32_t kind = record->event->kind, tids[2];
	REEL_TRY_ALLOC(kind < outer->events.count || reel_vec_resize(&outer->events, kind + 1));
	struct reel_outer_event *fields = &outer->events.items[kind];
	if (fields->event != record->event)
		*fields = describe(record->event);
	if (fields->device && fields->sector)
		return see_request(outer, record, fields);
	struct reel_bytes raw = reel_sample_raw(record);
	uint32_t own = fields->own ? reel_sched_id(fields->own, raw) : reel_sample_tid(record);
	if (fields->own)
		REEL_TRY_ALLOC(reel_pid_map_learn(&outer->pids, own, reel_sample_tid(record)));
	if (fields->is_switch) {
		reel_outer_records_threads(outer, record, tids);
		REEL_TRY(count_switch(outer, tids[0]));
		REEL_TRY(count_switch(outer, tids[1]));
	}
	if (fields->named)
		REEL_TRY(keep(outer, record, kind, ROLE_NAMED, reel_sched_id(fields->named, raw)));
	// Each CPU has an idle task of its own, all with the id 0.
	return keep(outer, record, kind, ROLE_OWN, own ?: (UINT64_C(1) << 32) + reel_sample_cpu(record));
}

struct reel_error *reel_outer_records_see(struct reel_outer_records *outer, const struct reel_record *record)
{
	if (record->type == REEL_RECORD_SAMPLE)
		return see_sample(outer, record);
	uint16_t misc = reel_record_misc(record);
	bool is_switch = record->type == REEL_RECORD_SWITCH || record->type == REEL_RECORD_SWITCH_CPU_WIDE;
	bool is_life = record->type == REEL_RECORD_EXIT ||
		       (record->type == REEL_RECORD_FORK && !(misc & REEL_MISC_FORK_NO_MAPS)) ||
		       (record->type == REEL_RECORD_COMM && misc & REEL_MISC_COMM_EXEC);
	if ((!is_switch && !is_life) || misc & REEL_MISC_RESTATED)
		return NULL;
	uint32_t tids[2];
	reel_outer_records_threads(outer, record, tids);
	REEL_TRY(is_switch ? count_switch(outer, tids[0]) : follow_life(outer, record, tids[0]));
	uint64_t kind = (uint64_t)record->type << 32 | (is_switch ? misc & REEL_MISC_SWITCH_OUT : 0);
	return keep(outer, record, kind, ROLE_OWN, tids[0]);
}

bool reel_outer_records_settle(const struct reel_outer_records *outer, uint32_t tid)
{
	const union reel_value *count = reel_table_find(&outer->switches, tid);
	return count && count->number >= SWITCHES_TO_SETTLE;
}

/** Whether the thread died long before the cut, or was born between the cut and the record. */
static bool is_outsider(const struct reel_outer_records *outer, uint32_t tid, const struct reel_record *record)
{
	const union reel_value *since = reel_table_find(&outer->outsiders, tid);
	return since && (outer->is_before || since->number <= record->key.time);
}

/** A record that is kept for one thread can name an outsider, whose EXIT or FORK then says that it is one. */
static struct reel_error *add_lives(struct reel_outer_records *outer, const struct reel_record *record,
				    const uint32_t tids[2], struct reel_batch *batch)
{
	uint64_t kind = (uint64_t)(outer->is_before ? REEL_RECORD_EXIT : REEL_RECORD_FORK) << 32;
	for (int i = 0; i < 2; i++) {
		const struct nearest *life = is_outsider(outer, tids[i], record) ?
						     reel_table_get(&outer->nearest, key_of(kind, ROLE_OWN, tids[i])) :
						     NULL;
		if (!life)
			continue;
		struct reel_record moved = life->record;
		if (outer->is_before) { // Past any switch of its afterlife.
			REEL_TRY_ALLOC(moved.data = reel_arena_copy(&batch->arena, moved.data, moved.size));
			moved.key.time = outer->edge - 1;
			reel_record_patch_time(&moved, (uint8_t *)moved.data,
					       reel_record_origin(&life->record).time + moved.key.time -
						       life->record.key.time);
		}
		REEL_TRY(reel_batch_add_copy(batch, moved));
	}
	return NULL;
}

static int compare_records(const void *left, const void *right)
{
	const struct reel_record *a = left, *b = right;
	return reel_key_before(b->key, a->key) - reel_key_before(a->key, b->key);
}

struct reel_error *reel_outer_records_take(struct reel_outer_records *outer, struct reel_batch *batch)
{
	REEL_EACH_ENTRY(slot, &outer->nearest) {
		const struct nearest *nearest = slot->value.pointer;
		const struct reel_record *record = &nearest->record;
		uint32_t tids[2] = { REEL_NO_ID, REEL_NO_ID };
		if (outer->outsiders.count)
			reel_outer_records_threads(outer, record, tids);
		if (nearest->role <= ROLE_NAMED ?
			    is_outsider(outer, tids[nearest->role], record) :
			    nearest->role == ROLE_ALLOCATED && outer->edge - record->key.time > REQUEST_LIFETIME)
			continue;
		REEL_TRY(reel_batch_add_copy(batch, *record));
		REEL_TRY(add_lives(outer, record, tids, batch));
	}
	reel_vec_sort(&batch->records, compare_records);
	size_t kept = 0;
	REEL_EACH(record, &batch->records)
		if (!kept || compare_records(record, &batch->records.items[kept - 1]))
			batch->records.items[kept++] = *record;
	batch->records.count = kept;
	return NULL;
}

void reel_outer_records_release(struct reel_outer_records *outer)
{
	REEL_EACH_ENTRY(slot, &outer->nearest)
		free(slot->value.pointer);
	reel_table_release(&outer->nearest);
	reel_table_release(&outer->outsiders);
	reel_table_release(&outer->switches);
	reel_pid_map_release(&outer->pids);
	reel_vec_release(&outer->events);
}
