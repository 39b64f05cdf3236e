#include "analysis/critical_path/cause_samples.h"

#include <stdio.h>

#include "format/sample.h"
#include "format/task_records.h"
#include "store/writer.h"

/** Made-up functions lie where no kernel has code, so that perf confuses them with none of this machine's. */
#define FIRST_ADDRESS UINT64_C(0xffff700000000000)
enum { FUNCTION_SIZE = 16, LONGEST_NAME = 250, MOST_FRAMES = 1000, KSYMBOL_KIND_OTHER = 2 };

struct output {
	struct reel_meta *meta;	    // Owned.
	struct reel_writer *writer; // Owned.
	struct reel_intern functions;
	struct reel_buffer bytes, chain;
	uint64_t time;
};

static void output_release(struct output *output)
{
	reel_writer_free(output->writer);
	reel_meta_free(output->meta);
	reel_intern_release(&output->functions);
	reel_buffer_release(&output->bytes);
	reel_buffer_release(&output->chain);
}

/** Finds or adds the event. It counts nanoseconds, as cpu-clock does. */
static struct reel_error *event_for(struct reel_meta *meta, const char *span, struct reel_event **event)
{
	REEL_LOCAL(reel_buffer) name = { 0 };
	reel_buffer_printf(&name, "cause:%s", span);
	REEL_TRY(reel_buffer_check(&name));
	REEL_EACH(known, &meta->events)
		if (!strcmp((*event = *known)->name, reel_buffer_string(&name)))
			return NULL;
	struct reel_attr attr = { .type = PERF_TYPE_SOFTWARE,
				  .config = PERF_COUNT_SW_CPU_CLOCK,
				  .sample_period = 1,
				  .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
						 PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN };
	reel_attr_set(&attr, REEL_ATTR_SAMPLE_ID_ALL, true);
	reel_attr_set(&attr, REEL_ATTR_KSYMBOL, true);
	// The file has no map of the kernel. Without this, perf warns that the kernel's addresses were restricted.
	reel_attr_set(&attr, REEL_ATTR_EXCLUDE_KERNEL, true);
	REEL_TRY(reel_meta_add_event(meta, &attr, reel_buffer_string(&name), event));
	return reel_meta_add_id(meta, *event, reel_meta_unused_id(meta));
}

/** Writes the record that was just encoded into output->bytes. */
static struct reel_error *write_encoded(struct output *output, bool is_encoded)
{
	struct reel_record record;
	REEL_TRY_ALLOC(is_encoded && !output->bytes.failed &&
		       reel_record_frame(output->meta, output->bytes.data, output->bytes.size, &record) ==
			       REEL_FRAME_OK);
	output->bytes.size = 0;
	return reel_writer_add(output->writer, &record);
}

static struct reel_error *add_frame(struct output *output, const char *function, const struct reel_origin *origin)
{
	char name[LONGEST_NAME + 1];
	snprintf(name, sizeof name, "%s", function);
	size_t known = output->functions.strings.count;
	uint32_t number = reel_intern_add(&output->functions, name, strlen(name));
	REEL_TRY_ALLOC(number != REEL_INTERN_NONE);
	struct reel_ksymbol_record symbol = { PERF_RECORD_MISC_KERNEL, FIRST_ADDRESS + (uint64_t)number * FUNCTION_SIZE,
					      FUNCTION_SIZE, KSYMBOL_KIND_OTHER, .name = name };
	reel_buffer_u64(&output->chain, symbol.address + FUNCTION_SIZE / 2);
	if (number < known)
		return NULL;
	return write_encoded(output,
			     reel_ksymbol_encode(&symbol, output->meta->events.items[0], origin, &output->bytes));
}

static struct reel_error *add_cause(struct output *output, const struct reel_explained_case *item,
				    const struct reel_cause *cause)
{
	const struct reel_party *party = cause->party.tid == REEL_NO_ID ? &item->party : &cause->party;
	struct reel_event *event;
	REEL_TRY(event_for(output->meta, item->span, &event));
	// Each cause gets a time of its own, so that its thread's name is the one that is stated just before it.
	output->time = REEL_MAX(output->time + 2, item->start + item->duration);
	struct reel_origin origin = { party->pid == REEL_NO_ID ? party->tid : party->pid, party->tid,
				      .time = output->time - 1 };
	char text[16];
	snprintf(text, sizeof text, "%s", *party->comm ? party->comm : "[unknown]");
	struct reel_comm_record comm = { 0, origin.pid, origin.tid, text };
	REEL_TRY(
		write_encoded(output, reel_comm_encode(&comm, output->meta->events.items[0], &origin, &output->bytes)));
	output->chain.size = 0;
	reel_buffer_u64(&output->chain, PERF_CONTEXT_KERNEL);
	// A profile shows where the program was, so a wait's frames in the kernel and in libraries come off.
	struct reel_named_stack stack = cause->party.stack;
	size_t first = 0;
	while (first < stack.count && !stack.frames[first].is_own)
		first++;
	bool is_wait = cause->kind != REEL_CAUSE_RUNNING && cause->kind != REEL_CAUSE_CPU_WAIT;
	for (size_t i = is_wait && first < stack.count ? first : 0; i < REEL_MIN(stack.count, (size_t)MOST_FRAMES); i++)
		REEL_TRY(add_frame(output, stack.frames[i].name, &origin));
	snprintf(text, sizeof text, "[%s]", reel_cause_kind_name(cause->kind));
	REEL_TRY(add_frame(output, text, &origin));
	REEL_TRY(reel_buffer_check(&output->chain));
	origin.time++;
	struct reel_sample sample = { origin, PERF_RECORD_MISC_KERNEL, reel_load64(output->chain.data + 8, false),
				      .period = cause->ns,
				      .callchain = { output->chain.data, output->chain.size / 8, false } };
	return write_encoded(output, reel_sample_encode(event, &sample, &output->bytes));
}

static int compare_ends(const void *left, const void *right)
{
	const struct reel_explained_case *a = *(const struct reel_explained_case *const *)left;
	const struct reel_explained_case *b = *(const struct reel_explained_case *const *)right;
	return a->start + a->duration != b->start + b->duration ?
		       REEL_COMPARE(a->start + a->duration, b->start + b->duration) :
		       REEL_COMPARE(a, b);
}

struct reel_error *reel_cause_samples_write(const struct reel_explanation *explanation, int fd, const char *name,
					    bool as_pipe)
{
	REEL_LOCAL(output) output = { .meta = reel_meta_new(false) };
	REEL_TRY_ALLOC(output.meta);
	REEL_LOCAL_VEC(const struct reel_explained_case *) cases = { 0 };
	struct reel_event *event;
	REEL_EACH(item, &explanation->cases) {
		REEL_TRY(event_for(output.meta, item->span, &event));
		REEL_TRY_ALLOC(reel_vec_push(&cases, item));
	}
	if (!cases.count)
		REEL_TRY(event_for(output.meta, "stall", &event));
	reel_vec_sort(&cases, compare_ends);
	REEL_TRY(reel_writer_open(fd, name, output.meta,
				  &(struct reel_writer_options){ .form = as_pipe ? REEL_FORM_PIPE : REEL_FORM_FILE },
				  &output.writer));
	REEL_EACH(item, &cases)
		REEL_EACH(cause, &(*item)->causes)
			REEL_TRY(add_cause(&output, *item, cause));
	return reel_writer_finish(output.writer);
}
