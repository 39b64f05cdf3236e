#include "text/explain_json.h"

#include "analysis/critical_path/phrases.h"
#include "base/json.h"

static void add_id(struct reel_json *json, const char *key, uint32_t id)
{
	if (id == REEL_NO_ID)
		reel_json_string(json, key, NULL);
	else
		reel_json_u64(json, key, id);
}

static void add_thread(struct reel_json *json, const struct reel_party *party)
{
	add_id(json, "pid", party->pid);
	add_id(json, "tid", party->tid);
	reel_json_string(json, "comm", party->comm);
}

static void add_stack(struct reel_json *json, const char *key, struct reel_named_stack stack, bool own_only)
{
	reel_json_open(json, key, '[');
	for (size_t i = 0; i < stack.count; i++)
		if (!own_only || stack.frames[i].is_own)
			reel_json_string(json, NULL, stack.frames[i].name);
	reel_json_close(json, ']');
}

static void add_text(struct reel_json *json, const char *key, const char *text)
{
	if (*text)
		reel_json_string(json, key, text);
}

/** Leaves `text` empty. */
static void add_built(struct reel_json *json, const char *key, struct reel_buffer *text)
{
	add_text(json, key, reel_buffer_string(text));
	json->out->failed |= text->failed;
	text->size = 0;
}

static void add_cause(struct reel_json *json, const struct reel_explained_case *item, const struct reel_cause *cause)
{
	reel_json_open(json, NULL, '{');
	reel_json_string(json, "kind", reel_cause_kind_name(cause->kind));
	add_thread(json, &cause->party);
	add_stack(json, "stack", cause->party.stack, false);
	add_stack(json, "own_stack", cause->party.stack, true);
	reel_json_u64(json, "ns", cause->ns);
	add_text(json,
		 cause->kind == REEL_CAUSE_THROTTLED ? "cgroup" :
		 cause->kind == REEL_CAUSE_NETWORK   ? "peer" :
		 cause->kind == REEL_CAUSE_STOPPED   ? "how" :
						       "device",
		 cause->object);
	add_text(json, "file", cause->path);
	REEL_LOCAL(reel_buffer) text = { 0 };
	reel_phrase_gap(cause, &text);
	add_built(json, "missing", &text);
	reel_phrase_remedy(item, cause, &text);
	add_built(json, "remedy", &text);
	if (cause->device_user_count)
		reel_json_open(json, "device_users", '[');
	for (size_t i = 0; i < cause->device_user_count; i++) {
		reel_json_open(json, NULL, '{');
		add_thread(json, &cause->device_users[i].party);
		reel_json_u64(json, "requests", cause->device_users[i].requests);
		reel_json_u64(json, "bytes", cause->device_users[i].bytes);
		reel_json_close(json, '}');
	}
	if (cause->device_user_count)
		reel_json_close(json, ']');
	reel_json_close(json, '}');
}

static void add_step(struct reel_json *json, const struct reel_path_step *step)
{
	reel_json_open(json, NULL, '{');
	reel_json_u64(json, "start_ns", step->start);
	reel_json_u64(json, "ns", step->ns);
	reel_json_u64(json, "depth", step->depth);
	reel_json_string(json, "kind", reel_cause_kind_name(step->kind));
	add_thread(json, &step->party);
	add_stack(json, "stack", step->party.stack, false);
	reel_json_string(json, "waits_for", *step->waits_for ? step->waits_for : NULL);
	reel_json_close(json, '}');
}

static void add_usual(struct reel_json *json, const struct reel_usual *usual)
{
	reel_json_open(json, "usual", '{');
	reel_json_u64(json, "count", usual->count);
	reel_json_u64(json, "median_ns", usual->median);
	reel_json_open(json, "ns", '{');
	for (unsigned kind = 0; kind < REEL_CAUSE_KINDS; kind++)
		if (usual->ns[kind])
			reel_json_u64(json, reel_cause_kind_name(kind), usual->ns[kind]);
	reel_json_close(json, '}');
	reel_json_close(json, '}');
}

static void add_case(struct reel_json *json, const struct reel_explained_case *item)
{
	reel_json_open(json, NULL, '{');
	reel_json_string(json, "file", item->file);
	reel_json_string(json, "span", item->span);
	add_thread(json, &item->party);
	reel_json_u64(json, "start_ns", item->start);
	reel_json_u64(json, "duration_ns", item->duration);
	if (item->wall_start)
		reel_json_u64(json, "wall_ns", item->wall_start);
	reel_json_bool(json, "open", item->open_end);
	reel_json_bool(json, "open_start", item->open_start);
	reel_json_open(json, "fields", '{');
	for (const struct reel_case_field *field = item->fields; field && field < item->fields + item->field_count;
	     field++) {
		if (field->is_number) {
			reel_json_key(json, field->name);
			reel_buffer_text(json->out, field->text);
		} else {
			reel_json_string(json, field->name, field->text);
		}
	}
	reel_json_close(json, '}');
	reel_json_string(json, "summary", item->summary);
	if (item->usual.count)
		add_usual(json, &item->usual);
	reel_json_open(json, "causes", '[');
	REEL_EACH(cause, &item->causes)
		add_cause(json, item, cause);
	reel_json_close(json, ']');
	reel_json_open(json, "path", '[');
	REEL_EACH(step, &item->steps)
		add_step(json, step);
	reel_json_close(json, ']');
	reel_json_u64(json, "omitted_steps", item->omitted_steps);
	reel_json_close(json, '}');
}

static void add_group(struct reel_json *json, const struct reel_cause_group *group)
{
	const struct reel_cause *cause = group->example->causes.items;
	REEL_LOCAL(reel_buffer) text = { 0 };
	reel_json_open(json, NULL, '{');
	reel_phrase_group(group, &text);
	add_built(json, "summary", &text);
	reel_json_string(json, "kind", reel_cause_kind_name(cause->kind));
	reel_json_string(json, "comm", cause->party.comm);
	add_stack(json, "stack", cause->party.stack, false);
	reel_json_u64(json, "count", group->count);
	reel_json_u64(json, "total_ns", group->total);
	reel_json_open(json, "files", '[');
	REEL_EACH(file, &group->files)
		reel_json_string(json, NULL, *file);
	reel_json_close(json, ']');
	reel_json_close(json, '}');
}

void reel_explanation_json(const struct reel_explanation *explanation, struct reel_buffer *out)
{
	struct reel_json json = { .out = out };
	reel_json_open(&json, NULL, '{');
	reel_json_open(&json, "cases", '[');
	REEL_EACH(item, &explanation->cases)
		add_case(&json, item);
	reel_json_close(&json, ']');
	reel_json_open(&json, "groups", '[');
	REEL_EACH(group, &explanation->groups)
		add_group(&json, group);
	reel_json_close(&json, ']');
	reel_json_close(&json, '}');
	reel_buffer_char(out, '\n');
}
