#include "base/json.h"

#include <inttypes.h>
#include <math.h>

#include "base/escape.h"

void reel_json_key(struct reel_json *json, const char *key)
{
	if (json->needs_comma)
		reel_buffer_char(json->out, ',');
	json->needs_comma = true;
	if (key) {
		reel_escape_json(json->out, key, strlen(key));
		reel_buffer_char(json->out, ':');
	}
}

void reel_json_open(struct reel_json *json, const char *key, char bracket)
{
	reel_json_key(json, key);
	reel_buffer_char(json->out, bracket);
	json->needs_comma = false;
}

void reel_json_close(struct reel_json *json, char bracket)
{
	reel_buffer_char(json->out, bracket);
	json->needs_comma = true;
}

void reel_json_string(struct reel_json *json, const char *key, const char *text)
{
	reel_json_key(json, key);
	if (text)
		reel_escape_json(json->out, text, strlen(text));
	else
		reel_buffer_text(json->out, "null");
}

void reel_json_u64(struct reel_json *json, const char *key, uint64_t value)
{
	reel_json_key(json, key);
	reel_buffer_decimal(json->out, value, 0, ' ');
}

void reel_json_i64(struct reel_json *json, const char *key, int64_t value)
{
	reel_json_key(json, key);
	reel_buffer_printf(json->out, "%" PRId64, value);
}

void reel_json_double(struct reel_json *json, const char *key, double value)
{
	reel_json_key(json, key);
	if (isfinite(value))
		reel_buffer_printf(json->out, "%.15g", value);
	else
		reel_buffer_text(json->out, "null");
}

void reel_json_bool(struct reel_json *json, const char *key, bool value)
{
	reel_json_key(json, key);
	reel_buffer_text(json->out, value ? "true" : "false");
}
