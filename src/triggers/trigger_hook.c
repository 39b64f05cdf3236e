#include "triggers/trigger_hook.h"

#include <inttypes.h>

#include "base/units.h"

static REEL_PRINTF(2, 3) void put(struct reel_buffer *variables, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	reel_buffer_vprintf(variables, format, arguments);
	va_end(arguments);
	reel_buffer_char(variables, '\0');
}

void reel_hook_describe_cause(const struct reel_fact *cause, struct reel_buffer *variables)
{
	put(variables, "PERFREEL_TRIGGER_KIND=%s", cause ? reel_fact_kind_name(cause->kind) : "none");
	if (!cause)
		return;
	reel_buffer_text(variables, "PERFREEL_CAUSE=");
	reel_fact_print(cause, variables);
	reel_buffer_char(variables, '\0');
	put(variables, "PERFREEL_TRIGGER=%s", cause->text);
	put(variables, "PERFREEL_TRIGGER_TIME=%s", reel_format_seconds(cause->time).text);
	put(variables, "PERFREEL_TRIGGER_UNIT=%s", reel_fact_unit_name(cause->unit));
	put(variables, "PERFREEL_TRIGGER_OPEN=%d", cause->is_open);
	put(variables, "PERFREEL_TRIGGER_HELD_BACK=%" PRIu64, cause->held_back);
	if (cause->unit == REEL_UNIT_SIGNED)
		put(variables, "PERFREEL_TRIGGER_VALUE=%" PRId64, (int64_t)cause->value);
	else if (cause->unit != REEL_UNIT_NONE)
		put(variables, "PERFREEL_TRIGGER_VALUE=%" PRIu64, cause->value);
	if (cause->tid != REEL_NO_ID) {
		put(variables, "PERFREEL_TRIGGER_PID=%" PRIu32, cause->pid);
		put(variables, "PERFREEL_TRIGGER_TID=%" PRIu32, cause->tid);
	}
}
