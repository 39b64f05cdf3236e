/* Prints each sample of a recording with its stack, in time order. */
#include <inttypes.h>
#include <perfreel.h>
#include <stdio.h>

/* Names come from the recording, so they could hold a terminal's control codes. */
static void print_name(const char *name)
{
	putchar(' ');
	for (; *name; name++)
		putchar(*name >= ' ' && *name <= '~' ? *name : '?');
}

int main(int argc, char **argv)
{
	struct perfreel_reader *reader;
	const struct perfreel_sample *sample;
	const struct perfreel_frame *frame;
	struct perfreel_error *error = perfreel_reader_open(argc > 1 ? argv[1] : "perf.data", NULL, &reader);
	while (!error && !(error = perfreel_reader_next(reader, &sample)) && sample) {
		printf("%" PRIu64, sample->time);
		print_name(sample->comm);
		for (size_t depth = 0; (frame = perfreel_reader_frame(reader, depth)); depth++)
			print_name(frame->symbol);
		putchar('\n');
	}
	if (error)
		fprintf(stderr, "%s\n", perfreel_error_message(error));
	int status = error != NULL;
	perfreel_error_free(error);
	perfreel_reader_close(reader);
	return status;
}
