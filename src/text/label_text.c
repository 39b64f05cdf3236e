#include "text/label_text.h"

#include <inttypes.h>

#include "text/text.h"

const char *const reel_key_titles[] = { "Command", "Pid",	    "Tid",    "CPU",	 "Trace output",
					"Span",	   "Shared object", "Symbol", "Address", "Source line" };

void reel_label_print(struct reel_buffer *out, const struct reel_row_label *label, enum reel_sort_key key)
{
	if (reel_label_text(label, key))
		reel_text_name(out, reel_label_text(label, key), 0);
	else if (key == REEL_SORT_ADDR)
		reel_buffer_printf(out, "0x%" PRIx64, label->address);
	else
		reel_buffer_printf(out, "%d", (int32_t)reel_label_number(label, key));
}

void reel_label_json(struct reel_json *json, const struct reel_row_label *label, enum reel_sort_key key)
{
	const char *name = reel_sort_key_name(key);
	if (reel_label_text(label, key)) {
		reel_json_string(json, name, reel_label_text(label, key));
	} else if (key == REEL_SORT_ADDR) { // As text, since many readers would round a kernel address.
		reel_json_key(json, name);
		reel_buffer_printf(json->out, "\"0x%" PRIx64 "\"", label->address);
	} else {
		reel_json_i64(json, name, (int32_t)reel_label_number(label, key));
	}
}
