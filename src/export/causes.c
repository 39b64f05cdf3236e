#include "export/causes.h"

#include "base/escape.h"
#include "base/json.h"

const char *reel_cause_function(const struct reel_cause *cause)
{
	struct reel_named_stack stack = cause->party.stack;
	for (size_t i = 0; i < stack.count; i++)
		if (stack.frames[i].is_own)
			return stack.frames[i].name;
	return stack.count ? stack.frames[0].name : "";
}

/** Escaped as in the other exports, since a database's shell prints what it finds. */
static void put_text(struct reel_json *json, const char *key, const char *text)
{
	REEL_LOCAL(reel_buffer) escaped = { 0 };
	reel_escape_name(&escaped, text);
	reel_json_string(json, key, reel_buffer_string(&escaped));
	json->out->failed |= escaped.failed;
}

static void put_id(struct reel_json *json, const char *key, uint32_t id)
{
	reel_json_i64(json, key, id == REEL_NO_ID ? -1 : (int64_t)id);
}

static void write_line(const struct reel_explained_case *item, const struct reel_cause *cause, const char *host,
		       struct reel_buffer *out)
{
	struct reel_json json = { .out = out };
	reel_json_open(&json, NULL, '{');
	put_text(&json, "host", host ? host : item->host);
	reel_json_u64(&json, "wall_ns", item->wall_start ? item->wall_start - (item->start - item->true_start) : 0);
	put_text(&json, "span", item->span);
	put_id(&json, "case_tid", item->party.tid);
	put_text(&json, "case_comm", item->party.comm);
	reel_json_u64(&json, "start_ns", item->true_start);
	reel_json_u64(&json, "duration_ns", item->duration);
	reel_json_string(&json, "summary", item->summary);
	reel_json_u64(&json, "rank", (uint64_t)(cause - item->causes.items) + 1);
	reel_json_string(&json, "kind", reel_cause_kind_name(cause->kind));
	put_id(&json, "pid", cause->party.pid);
	put_id(&json, "tid", cause->party.tid);
	put_text(&json, "comm", cause->party.comm);
	put_text(&json, "function", reel_cause_function(cause));
	reel_json_open(&json, "stack", '[');
	for (size_t i = cause->party.stack.count; i--;)
		put_text(&json, NULL, cause->party.stack.frames[i].name);
	reel_json_close(&json, ']');
	put_text(&json, "object", cause->object);
	reel_json_u64(&json, "ns", cause->ns);
	reel_json_close(&json, '}');
	reel_buffer_char(out, '\n');
}

void reel_causes_write_lines(const struct reel_explanation *explanation, const char *host, struct reel_buffer *out)
{
	REEL_EACH(item, &explanation->cases)
		REEL_EACH(cause, &item->causes)
			write_line(item, cause, host, out);
}
