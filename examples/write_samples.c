/* Writes measurements of your own as a recording that perf report opens. */
#include <perfreel.h>
#include <stdio.h>

int main(void)
{
	const char *events[] = { "bytes-sent", NULL };
	struct perfreel_writer_options options = { .size = sizeof options, .events = events };
	struct perfreel_writer *writer;
	struct perfreel_error *error = perfreel_writer_open("sent.data", &options, &writer);
	error = error ? error : perfreel_writer_name(writer, 1, 42, 42, "server");
	for (uint64_t i = 1; !error && i <= 10; i++) {
		struct perfreel_new_sample sample = {
			.size = sizeof sample, .time = i * 1000, .period = i, .pid = 42, .tid = 42
		};
		error = perfreel_writer_sample(writer, &sample);
	}
	error = error ? error : perfreel_writer_finish(writer);
	if (error)
		fprintf(stderr, "%s\n", perfreel_error_message(error));
	int status = error != NULL;
	perfreel_error_free(error);
	perfreel_writer_close(writer);
	return status;
}
