/* A line of the control protocol. What parses must mean the same once it is written and parsed again. */
#include <stdlib.h>

#include "control/control_message.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	REEL_AUTO_FREE char *line = reel_fuzz_text(data, size);
	REEL_LOCAL(reel_buffer) written = { 0 };
	struct reel_message message, again;
	line[size] = '\n';
	if (!reel_fuzz_passes(reel_message_parse(line, size, &message)))
		return 0;
	reel_message_begin(&written, message.word);
	reel_message_copy_fields(&written, &message, NULL);
	reel_message_end(&written);
	if (written.size > REEL_CONTROL_MAX_LINE)
		return 0;
	if (!reel_fuzz_passes(reel_message_parse((char *)written.data, written.size - 1, &again)) ||
	    again.count != message.count)
		abort();
	for (size_t i = 0; i < message.count; i++) {
		if (strcmp(again.fields[i].value, message.fields[i].value) != 0)
			abort();
		reel_message_get_number(&message, message.fields[i].name);
	}
	return 0;
}
