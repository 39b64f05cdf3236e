/* A stored span's details as text, and the fields that it has from its probes. */
#include <inttypes.h>

#include "base/escape.h"
#include "format/span_payload.h"

#define DEVICE_MINOR_BITS 20

bool reel_span_next_field(const struct reel_event *event, const struct reel_span *span, size_t *position,
			  struct reel_span_field *field)
{
	const struct reel_tracepoint *format = span->more.size ? reel_span_own_format(event->meta, &event->attr) : NULL;
	const struct reel_field *mark = reel_tracepoint_field(format, "has_end");
	while (format && mark && *position < format->field_count) {
		const struct reel_field *next = &format->fields[(*position)++];
		struct reel_field moved = *next;
		moved.offset -= REEL_SPAN_MORE_AT;
		moved.kind = REEL_FIELD_NUMBER;
		*field = (struct reel_span_field){
			next->name, next->is_text, next->is_signed, *next->type == 'x', 0, { span->more.data, 0 }
		};
		if (next->offset < REEL_SPAN_MORE_AT || next == mark ||
		    !reel_field_number(&moved, span->more, &field->number))
			continue;
		// The marks are single bytes, and are left out unless they are set. The end's arguments follow has_end.
		bool has_end = mark->offset - REEL_SPAN_MORE_AT < span->more.size &&
			       span->more.data[mark->offset - REEL_SPAN_MORE_AT];
		if (next->size == 1 ? !field->number : next > mark && !has_end)
			continue;
		size_t at = (field->number & UINT16_MAX) - REEL_SPAN_MORE_AT;
		if (field->is_text && at < span->more.size)
			field->text =
				(struct reel_bytes){ span->more.data + at, strnlen((const char *)span->more.data + at,
										   span->more.size - at) };
		return true;
	}
	return false;
}

void reel_span_print_fields(const struct reel_event *event, const struct reel_span *span, struct reel_buffer *out)
{
	struct reel_span_field field;
	for (size_t position = 0; reel_span_next_field(event, span, &position, &field);) {
		reel_buffer_printf(out, " %s=%s", field.name, field.is_text ? "\"" : "");
		if (field.is_text) {
			reel_escape_text(out, (const char *)field.text.data, field.text.size);
			reel_buffer_char(out, '"');
		} else if (field.is_signed) {
			reel_buffer_printf(out, "%" PRId64, (int64_t)field.number);
		} else {
			reel_buffer_printf(out, field.is_hex ? "%#" PRIx64 : "%" PRIu64, field.number);
		}
	}
}

static void print_label(const char *field, const struct reel_span *span, struct reel_buffer *out)
{
	if (!span->label.size)
		return;
	reel_buffer_printf(out, " %s=", field);
	reel_escape_text(out, (const char *)span->label.data, span->label.size);
}

static void print_details(const struct reel_event *event, const struct reel_span *span, struct reel_buffer *out)
{
	switch (reel_span_flavor(event)) {
	case REEL_SPAN_OFFCPU:
	case REEL_SPAN_WAKEUP:
		print_label("state", span, out);
		if (span->value && reel_span_role(event) == REEL_ROLE_SPAN)
			reel_buffer_printf(out, " cpu_wait=%" PRId64, span->value);
		if (span->peer_tid != REEL_NO_ID)
			reel_buffer_printf(out, " %s=%" PRIu32,
					   reel_span_role(event) == REEL_ROLE_WAKER ? "woken" : "waker",
					   span->peer_tid);
		break;
	case REEL_SPAN_SYSCALL:
		print_label("name", span, out);
		if (!span->open_end)
			reel_buffer_printf(out, " ret=%" PRId64, span->value);
		break;
	case REEL_SPAN_BLOCK:
		reel_buffer_printf(out, " dev=%" PRIu64 ",%" PRIu64 " sector=%" PRIu64 " bytes=%" PRId64,
				   span->key[0] >> DEVICE_MINOR_BITS, span->key[0] & ((1U << DEVICE_MINOR_BITS) - 1),
				   span->key[1], span->value);
		print_label("rwbs", span, out);
		break;
	case REEL_SPAN_STALL:
		print_label("kind", span, out);
		break;
	case REEL_SPAN_LOOP:
	case REEL_SPAN_IRQ:
	case REEL_SPAN_STAT:
		print_label("name", span, out);
		break;
	default:
		reel_buffer_printf(out, " key=%" PRIu64, span->key[0]);
		if (span->key[1])
			reel_buffer_printf(out, " key2=%" PRIu64, span->key[1]);
		print_label("label", span, out);
	}
}

void reel_span_print(const struct reel_record *record, struct reel_buffer *out)
{
	struct reel_span span;
	if (!reel_span_decode(record, &span)) {
		reel_buffer_text(out, "[unreadable span]");
		return;
	}
	reel_buffer_text(out, "start=");
	reel_buffer_text(out, reel_format_seconds(span.start).text);
	reel_buffer_text(out, " duration=");
	reel_buffer_decimal(out, span.end - span.start, 0, ' ');
	reel_span_print_details(record, out);
}

void reel_span_print_details(const struct reel_record *record, struct reel_buffer *out)
{
	struct reel_span span;
	if (!reel_span_decode(record, &span))
		return;
	print_details(record->event, &span, out);
	reel_span_print_fields(record->event, &span, out);
	if (span.interrupt)
		reel_buffer_printf(out, " by_interrupt=1 interrupt=%s", reel_span_interrupt_name(&span));
	reel_buffer_text(out, span.approximate ? " approximate=1" : "");
	reel_buffer_text(out, span.open_start ? " open_start=1" : "");
	reel_buffer_text(out, span.open_end ? " open_end=1" : "");
}
