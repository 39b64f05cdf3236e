#include "analysis/critical_path/device_users.h"

#include <stdio.h>

#include "format/event_lookup.h"
#include "query/query.h"

enum { MOST_USERS = 3, MINOR_BITS = 20 };

struct use {
	uint64_t device;
	uint32_t thread, stack;
	uint64_t time, requests, bytes;
};

/** The requests that were under way during one cause's longest wait. */
struct inquiry {
	struct reel_cause *cause;
	struct reel_table by_user; // By device and thread, to places in `uses` plus one.
	REEL_VEC(struct use) uses;
};

struct inquiries {
	struct reel_cause_tally *tally;
	REEL_VEC(struct inquiry) all;
};

static void inquiries_release(struct inquiries *inquiries)
{
	REEL_EACH(inquiry, &inquiries->all) {
		reel_table_release(&inquiry->by_user);
		reel_vec_release(&inquiry->uses);
	}
	reel_vec_release(&inquiries->all);
}

static bool add_request(struct reel_history *history, struct inquiry *inquiry, const struct reel_record *record,
			const struct reel_span *span)
{
	uint32_t thread = reel_history_thread(history, reel_sample_pid(record), reel_sample_tid(record));
	union reel_value *place = reel_table_put(&inquiry->by_user, span->key[0] << 32 | thread);
	if (!place)
		return false;
	if (!place->number) {
		struct use use = { span->key[0], thread, reel_history_stack(history, record), .time = span->start };
		if (!reel_vec_push(&inquiry->uses, use))
			return false;
		place->number = inquiry->uses.count;
	}
	struct use *use = &inquiry->uses.items[place->number - 1];
	use->requests++;
	use->bytes = reel_add_saturating(use->bytes, (uint64_t)span->value);
	return true;
}

static struct reel_error *see_requests(void *context, struct reel_batch *batch)
{
	struct inquiries *inquiries = context;
	struct reel_span span;
	REEL_EACH(record, &batch->records) {
		if (!reel_span_decode(record, &span) || span.until != span.end)
			continue;
		REEL_EACH(inquiry, &inquiries->all)
			if (reel_overlap_of(span.start, span.end, inquiry->cause->longest))
				REEL_TRY_ALLOC(add_request(inquiries->tally->history, inquiry, record, &span));
	}
	return NULL;
}

static int compare_uses(const void *left, const void *right)
{
	const struct use *a = left, *b = right;
	return a->bytes != b->bytes ? REEL_COMPARE(b->bytes, a->bytes) : REEL_COMPARE(a->time, b->time);
}

/** The one that the thread's own requests went to; else the noted one, or the disk that it is a partition of. */
static uint64_t choose_device(const struct reel_history *history, const struct inquiry *inquiry)
{
	enum { MOST_PARTITIONS = 16 };
	uint64_t noted = inquiry->cause->device_number, disk = 0;
	REEL_EACH(use, &inquiry->uses) {
		if (use->thread != REEL_NO_THREAD &&
		    history->threads.items[use->thread]->tid == inquiry->cause->party.tid)
			return use->device;
		if (use->device <= noted && noted - use->device < MOST_PARTITIONS)
			disk = REEL_MAX(disk, use->device);
	}
	return disk;
}

static void answer(struct reel_cause_tally *tally, struct inquiry *inquiry)
{
	struct reel_cause *cause = inquiry->cause;
	reel_vec_sort(&inquiry->uses, compare_uses);
	uint64_t device = choose_device(tally->history, inquiry);
	struct reel_device_user *users = reel_explanation_array(tally->explanation, MOST_USERS, sizeof *users);
	if (!users || !device)
		return;
	if (!*cause->object) {
		char name[32];
		snprintf(name, sizeof name, "%u:%u", (unsigned)(device >> MINOR_BITS),
			 (unsigned)(device & ((1 << MINOR_BITS) - 1)));
		cause->object = reel_explanation_text(tally->explanation, name);
	}
	cause->device_users = users;
	REEL_EACH(use, &inquiry->uses) {
		struct reel_party party = reel_tally_party(tally, use->thread, use->time, use->stack);
		if (use->device == device && party.tid != cause->party.tid && party.tid && party.tid != REEL_NO_ID &&
		    cause->device_user_count < MOST_USERS)
			users[cause->device_user_count++] =
				(struct reel_device_user){ party, use->requests, use->bytes };
	}
}

static bool has_requests(const struct reel_recording *recording)
{
	const struct reel_meta *meta = recording->parts.items[0].input->meta;
	return reel_meta_match_event(meta, REEL_SPAN_PREFIX "block") ||
	       (reel_meta_match_event(meta, "block:block_rq_issue") &&
		reel_meta_match_event(meta, "block:block_rq_complete"));
}

struct reel_error *reel_find_device_users(struct reel_cause_tally *tally, size_t first)
{
	struct reel_recording *recording = tally->history->recording;
	REEL_LOCAL(inquiries) inquiries = { .tally = tally };
	for (size_t i = first; i < tally->explanation->cases.count; i++) {
		struct reel_explained_case *item = &tally->explanation->cases.items[i];
		REEL_EACH(cause, &item->causes) {
			if ((cause->kind != REEL_CAUSE_DISK && cause->kind != REEL_CAUSE_PAGE_FAULT) ||
			    cause->ns < item->duration / 50)
				continue;
			if (has_requests(recording))
				REEL_TRY_ALLOC(reel_vec_push(&inquiries.all, (struct inquiry){ .cause = cause }));
			else if (cause->kind == REEL_CAUSE_DISK)
				cause->gap = REEL_GAP_NO_BLOCK_EVENTS;
		}
	}
	if (!inquiries.all.count)
		return NULL;
	// The user's selectors are about the case, and must not hide the others.
	REEL_AUTO(reel_query) query = NULL;
	REEL_TRY(reel_query_open(recording,
				 &(struct reel_query_options){ .spans = (const char *[]){ "block" }, .span_count = 1 },
				 &query));
	REEL_LOCAL_VEC(bool) kinds = { 0 };
	REEL_EACH(kind, &recording->kinds)
		REEL_TRY_ALLOC(reel_vec_push(&kinds, !strcmp((*kind)->name, REEL_SPAN_PREFIX "block")));
	struct reel_pass pass = { REEL_ORDER_TIME, .samples_only = true, .kinds = kinds.items,
				  .phase = "reading requests" };
	reel_pass_add(&pass, (struct reel_stage){ see_requests, &inquiries, true });
	REEL_TRY(reel_query_run(query, &pass));
	REEL_EACH(inquiry, &inquiries.all)
		answer(tally, inquiry);
	return NULL;
}
