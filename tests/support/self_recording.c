#include "support/self_recording.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "capture/machine.h"
#include "format/sample.h"
#include "format/task_records.h"

static void keep_note(void *context, const char *message)
{
	reel_buffer_printf(context, "%s\n", message);
}

int self_set_up(void **state)
{
	struct self_run *run = *state = calloc(1, sizeof *run);
	require(run);
	snprintf(run->pid, sizeof run->pid, "%d", getpid());
	run->request.text = "page-faults/period=1/u";
	run->observer = (struct reel_observer){ .note = keep_note, .context = &run->notes };
	run->options = (struct reel_capture_options){ .events = &run->request,
						      .event_count = 1,
						      .pids = run->pid,
						      .data_addresses = true,
						      .ring_size = REEL_MIB(1),
						      .observer = &run->observer };
	run->page = sysconf(_SC_PAGESIZE);
	run->pages = 1 << 15;
	run->area = mmap(NULL, run->pages * run->page, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	require(run->area != MAP_FAILED);
	madvise(run->area, run->pages * run->page, MADV_NOHUGEPAGE);
	return 0;
}

int self_tear_down(void **state)
{
	struct self_run *run = *state;
	reel_capture_free(run->capture);
	reel_buffer_release(&run->notes);
	reel_buffer_release(&run->bytes);
	munmap(run->area, run->pages * run->page);
	free(run);
	return 0;
}

void self_need_events(void)
{
	const struct reel_attr attr = { .type = PERF_TYPE_SOFTWARE, .flags = UINT64_C(1) << REEL_ATTR_EXCLUDE_KERNEL };
	REEL_AUTO_CLOSE int fd = reel_kernel_open(NULL, &attr, 0, -1, -1, 0);
	if (fd < 0)
		skip();
}

void self_begin(struct self_run *run)
{
	self_need_events();
	assert_ok(reel_capture_open(&run->options, &run->capture));
	assert_ok(reel_capture_start(run->capture));
}

void self_touch(const struct self_run *run, size_t first, size_t count)
{
	for (size_t i = first; i < first + count; i++)
		*(volatile uint8_t *)(run->area + i * run->page) = 1;
}

/** Also checks what each drain says about its records. */
void self_drain(struct self_run *run)
{
	for (size_t i = 0; i < reel_capture_ring_count(run->capture); i++) {
		struct reel_drained drained;
		do {
			uint8_t *room = reel_buffer_room(&run->bytes, REEL_RING_MIN_ROOM);
			require(room);
			reel_ring_drain(reel_capture_ring(run->capture, i), room, REEL_RING_MIN_ROOM, &drained);
			struct reel_drained truth = { .min_time = drained.size ? UINT64_MAX : 0 };
			struct reel_record record;
			for (size_t at = 0; at < drained.size; at += record.size, truth.records++) {
				require(reel_record_frame(reel_capture_meta(run->capture), room + at, drained.size - at,
							  &record) == REEL_FRAME_OK);
				truth.samples += record.type == REEL_RECORD_SAMPLE;
				truth.lost += record.type == REEL_RECORD_LOST ? reel_lost_count(&record) : 0;
				truth.min_time = REEL_MIN(truth.min_time, record.key.time);
				truth.max_time = REEL_MAX(truth.max_time, record.key.time);
				assert_int_equal(reel_record_origin(&record).cpu,
						 reel_capture_ring(run->capture, i)->cpu);
			}
			assert_int_equal(drained.records, truth.records);
			assert_int_equal(drained.samples, truth.samples);
			assert_int_equal(drained.lost, truth.lost);
			assert_int_equal(drained.min_time, truth.min_time);
			assert_int_equal(drained.max_time, truth.max_time);
			run->bytes.size += drained.size;
			run->lost += drained.lost;
		} while (drained.more);
	}
}

void self_finish(struct self_run *run)
{
	reel_capture_stop(run->capture);
	self_drain(run);
}

bool self_next_record(const struct self_run *run, size_t *at, uint32_t type, struct reel_record *record)
{
	while (*at < run->bytes.size) {
		require(reel_record_frame(reel_capture_meta(run->capture), run->bytes.data + *at, run->bytes.size - *at,
					  record) == REEL_FRAME_OK);
		*at += record->size;
		if (record->type == type)
			return true;
	}
	return false;
}

size_t self_count_faults(const struct self_run *run, size_t first, size_t count)
{
	size_t faults = 0;
	struct reel_record record;
	struct reel_sample sample;
	for (size_t at = 0; self_next_record(run, &at, REEL_RECORD_SAMPLE, &record);) {
		require(reel_sample_decode(&record, &sample));
		faults += !record.event->index &&
			  sample.addr - (uintptr_t)run->area - first * run->page < count * run->page;
	}
	return faults;
}

uint64_t self_time_of_name(const struct self_run *run, const char *name)
{
	struct reel_record record;
	struct reel_comm_record comm;
	for (size_t at = 0; self_next_record(run, &at, REEL_RECORD_COMM, &record);)
		if (reel_comm_decode(&record, &comm) && !strcmp(comm.name, name))
			return record.key.time;
	return 0;
}

void *self_touch_as_thread(void *run)
{
	prctl(PR_SET_NAME, "toucher");
	self_touch(run, SELF_PAGES, SELF_PAGES);
	return NULL;
}

void self_touch_in_two_threads(struct self_run *run)
{
	self_touch(run, 0, SELF_PAGES);
	pthread_t thread;
	require(!pthread_create(&thread, NULL, self_touch_as_thread, run));
	pthread_join(thread, NULL);
}
