/* What `explain` found, as the page holds it. Its sentences come from there too, so the viewer words nothing anew. */
#include "analysis/critical_path/phrases.h"
#include "page/page_parts.h"

enum { MOST_CAUSES = 12, MOST_LINKS = 24, MOST_STEPS = 1500, FEWEST_STEPS = 16 };
/** A step and a case take about as much room as this many stacks. */
enum { STACKS_PER_STEP = 4, STACKS_PER_CASE = 128 };

struct cause_writer {
	struct reel_page_data *data;
	uint64_t origin;
	size_t most_steps; // Of each case.
	struct reel_buffer text;
	struct reel_intern names;
	struct reel_intern stacks; // Each its frames as uint32_t: twice the name's number, and one more if it is own.
	REEL_VEC(uint32_t) frames;
	bool failed;
};

static void cause_writer_release(struct cause_writer *writer)
{
	reel_buffer_release(&writer->text);
	reel_intern_release(&writer->names);
	reel_intern_release(&writer->stacks);
	reel_vec_release(&writer->frames);
}

static uint32_t name_number(struct cause_writer *writer, const char *name)
{
	uint32_t number = reel_intern_add(&writer->names, name, strlen(name));
	writer->failed |= number == REEL_INTERN_NONE;
	return number;
}

static uint32_t stack_number(struct cause_writer *writer, struct reel_named_stack stack)
{
	writer->frames.count = 0;
	for (size_t i = 0; i < stack.count; i++)
		writer->failed |= !reel_vec_push(&writer->frames, 2 * name_number(writer, stack.frames[i].name) +
									  stack.frames[i].is_own);
	const void *bytes = writer->frames.count ? (const void *)writer->frames.items : "";
	uint32_t number = reel_intern_add(&writer->stacks, bytes, writer->frames.count * sizeof *writer->frames.items);
	writer->failed |= number == REEL_INTERN_NONE;
	return number;
}

/** Writes the phrase that was put into writer->text. */
static void write_phrase(struct cause_writer *writer, const char *key)
{
	reel_json_string(&writer->data->json, key, reel_buffer_string(&writer->text));
	writer->text.size = 0;
}

static void write_party(struct cause_writer *writer, const struct reel_party *party)
{
	reel_json_i64(&writer->data->json, "tid", (int32_t)party->tid);
	reel_phrase_party(party, &writer->text);
	write_phrase(writer, "thread");
	reel_json_u64(&writer->data->json, "stack", stack_number(writer, party->stack));
}

static void write_cause(struct cause_writer *writer, const struct reel_explained_case *item,
			const struct reel_cause *cause)
{
	struct reel_json *json = &writer->data->json;
	reel_json_open(json, NULL, '{');
	reel_json_string(json, "kind", reel_cause_kind_name(cause->kind));
	reel_json_u64(json, "ns", cause->ns);
	write_party(writer, &cause->party);
	reel_json_open(json, "details", '[');
	const char *const details[] = { cause->object, cause->path };
	for (size_t i = 0; i < REEL_COUNT(details); i++)
		if (*details[i])
			reel_json_string(json, NULL, details[i]);
	for (size_t i = 0; i < cause->device_user_count; i++) {
		reel_buffer_text(&writer->text, "the device also served ");
		reel_phrase_party(&cause->device_users[i].party, &writer->text);
		write_phrase(writer, NULL);
	}
	reel_json_close(json, ']');
	if (reel_cause_gap(cause) != REEL_GAP_NONE) {
		reel_phrase_gap(cause, &writer->text);
		write_phrase(writer, "gap");
		reel_phrase_remedy(item, cause, &writer->text);
		write_phrase(writer, "remedy");
	}
	reel_json_close(json, '}');
}

static void write_link(struct cause_writer *writer, const struct reel_party *party)
{
	reel_json_open(&writer->data->json, NULL, '{');
	write_phrase(writer, "text");
	write_party(writer, party);
	reel_json_close(&writer->data->json, '}');
}

/** A very long chain keeps its two ends. */
static void write_chain(struct cause_writer *writer, const struct reel_cause *cause)
{
	static const struct reel_party nobody = { REEL_NO_ID, REEL_NO_ID, .comm = "" };
	reel_json_open(&writer->data->json, "chain", '[');
	for (size_t i = 0; i < cause->chain_length; i++) {
		if (i == MOST_LINKS / 2 && cause->chain_length > MOST_LINKS) {
			reel_buffer_printf(&writer->text, "%zu more threads", cause->chain_length - MOST_LINKS);
			write_link(writer, &nobody);
			i = cause->chain_length - MOST_LINKS / 2;
		}
		reel_phrase_chain_link(cause, i, &writer->text);
		write_link(writer, &cause->chain[i].waiter);
	}
	if (cause->chain_length && cause->kind != REEL_CAUSE_DEADLOCK) {
		reel_phrase_party(&cause->party, &writer->text);
		reel_buffer_char(&writer->text, ' ');
		reel_phrase_activity(cause, &writer->text);
		write_link(writer, &cause->party);
	}
	reel_json_close(&writer->data->json, ']');
}

static int longest_first(const void *left, const void *right)
{
	const struct reel_path_step *a = *(const struct reel_path_step *const *)left;
	const struct reel_path_step *b = *(const struct reel_path_step *const *)right;
	return a->ns != b->ns ? REEL_COMPARE(b->ns, a->ns) : REEL_COMPARE(a, b);
}

static void write_steps(struct cause_writer *writer, const struct reel_explained_case *item)
{
	struct reel_page_data *data = writer->data;
	REEL_LOCAL_VEC(const struct reel_path_step *) kept = { 0 };
	REEL_EACH(step, &item->steps)
		writer->failed |= !reel_vec_push(&kept, step);
	reel_vec_sort(&kept, longest_first);
	kept.count = REEL_MIN(kept.count, writer->most_steps);
	reel_json_u64(&data->json, "omitted_steps", item->omitted_steps + item->steps.count - kept.count);
	reel_json_open(&data->json, "steps", '{');
	REEL_COLUMN(data, "starts", step, &kept, (*step)->start - item->start);
	REEL_COLUMN(data, "lengths", step, &kept, (*step)->ns);
	REEL_COLUMN(data, "depths", step, &kept, (*step)->depth);
	REEL_COLUMN(data, "kinds", step, &kept, name_number(writer, reel_cause_kind_name((*step)->kind)));
	REEL_COLUMN(data, "names", step, &kept, name_number(writer, (*step)->party.comm));
	REEL_COLUMN(data, "objects", step, &kept, name_number(writer, (*step)->waits_for));
	REEL_COLUMN(data, "stacks", step, &kept, stack_number(writer, (*step)->party.stack));
	REEL_COLUMN(data, "tids", step, &kept, (uint32_t)((*step)->party.tid + 1));
	REEL_COLUMN(data, "wakers", step, &kept, (uint32_t)((*step)->waker_tid + 1));
	REEL_COLUMN(data, "cpus", step, &kept, (uint32_t)((*step)->cpu + 1));
	reel_json_close(&data->json, '}');
}

static void write_case(struct cause_writer *writer, const struct reel_explanation *explanation,
		       const struct reel_explained_case *item)
{
	struct reel_json *json = &writer->data->json;
	const char *slash = strrchr(item->file, '/');
	reel_json_open(json, NULL, '{');
	reel_json_string(json, "file", slash && slash[1] ? slash + 1 : item->file);
	reel_json_string(json, "span", item->span);
	reel_json_string(json, "summary", item->summary);
	write_party(writer, &item->party);
	reel_json_i64(json, "start", (int64_t)(item->start - writer->origin));
	reel_json_i64(json, "true_start", (int64_t)(item->true_start - writer->origin));
	reel_json_u64(json, "duration", item->duration);
	reel_json_u64(json, "usual_count", item->usual.count);
	reel_json_u64(json, "usual_ns", item->usual.median);
	REEL_EACH(group, &explanation->groups)
		if (group->example == item->example)
			reel_json_u64(json, "group", (uint64_t)(group - explanation->groups.items));
	reel_json_open(json, "fields", '[');
	for (size_t i = 0; i < item->field_count; i++) {
		reel_buffer_printf(&writer->text, "%s = %s", item->fields[i].name, item->fields[i].text);
		write_phrase(writer, NULL);
	}
	reel_json_close(json, ']');
	reel_json_open(json, "causes", '[');
	for (size_t i = 0; i < item->causes.count && i < MOST_CAUSES; i++)
		write_cause(writer, item, &item->causes.items[i]);
	reel_json_close(json, ']');
	write_chain(writer, reel_case_headline(item));
	write_steps(writer, item);
	reel_json_close(json, '}');
}

/** Past the limit, only the examples of groups are kept, and no more of those than the limit again. */
static void write_cases(struct cause_writer *writer, const char *key, const struct reel_explanation *explanation,
			size_t limit)
{
	size_t written = 0;
	reel_json_open(&writer->data->json, key, '[');
	REEL_EACH(item, &explanation->cases) {
		if (written >= (item->example == item ? 2 * limit : limit))
			continue;
		write_case(writer, explanation, item);
		written++;
	}
	reel_json_close(&writer->data->json, ']');
}

static void write_groups(struct cause_writer *writer, const struct reel_explanation *explanation)
{
	struct reel_json *json = &writer->data->json;
	reel_json_open(json, "groups", '[');
	REEL_EACH(group, &explanation->groups) {
		reel_json_open(json, NULL, '{');
		reel_phrase_group(group, &writer->text);
		write_phrase(writer, "summary");
		reel_json_string(json, "kind", reel_cause_kind_name(group->example->causes.items[0].kind));
		reel_json_u64(json, "count", group->count);
		reel_json_u64(json, "total_ns", group->total);
		reel_json_close(json, '}');
	}
	reel_json_close(json, ']');
}

static void write_tables(const struct cause_writer *writer)
{
	struct reel_json *json = &writer->data->json;
	reel_json_open(json, "stacks", '[');
	REEL_EACH(stack, &writer->stacks.strings) {
		reel_json_open(json, NULL, '[');
		for (size_t at = 0; at < stack->size; at += sizeof(uint32_t)) {
			uint32_t frame;
			memcpy(&frame, stack->data + at, sizeof frame);
			reel_json_u64(json, NULL, frame);
		}
		reel_json_close(json, ']');
	}
	reel_json_close(json, ']');
	reel_json_open(json, "names", '[');
	REEL_EACH(name, &writer->names.strings)
		reel_json_string(json, NULL, name->data);
	reel_json_close(json, ']');
}

struct reel_error *reel_page_write_causes(const struct reel_page *page, size_t budget, struct reel_page_data *data)
{
	size_t most_cases = budget / STACKS_PER_CASE + 1;
	size_t cases = REEL_MIN(page->causes->cases.count, most_cases) + REEL_MIN(page->worst->cases.count, most_cases);
	size_t steps = REEL_MIN((size_t)MOST_STEPS, budget / STACKS_PER_STEP / (cases + 1));
	REEL_LOCAL(cause_writer) writer = { .data = data,
					    .origin = page->overview->first_pass.range.start,
					    .most_steps = REEL_MAX((size_t)FEWEST_STEPS, steps) };
	reel_json_open(&data->json, "causes", '{');
	reel_json_u64(&data->json, "files", page->causes->file_count);
	write_groups(&writer, page->causes);
	write_cases(&writer, "cases", page->causes, most_cases);
	write_cases(&writer, "worst", page->worst, most_cases);
	write_tables(&writer);
	reel_json_close(&data->json, '}');
	REEL_TRY_ALLOC(!writer.failed);
	return reel_buffer_check(&writer.text);
}
