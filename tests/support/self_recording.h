/* Records the test's own process, whose page faults are at known addresses. */
#pragma once

#include "capture/session.h"
#include "support/check.h"

#define SELF_PAGES 300
#define SELF_TEST(name) cmocka_unit_test_setup_teardown(name, self_set_up, self_tear_down)

struct self_run {
	struct reel_capture_options options;
	struct reel_event_request request;
	struct reel_observer observer;
	char pid[16];
	struct reel_capture *capture; // Owned.
	struct reel_buffer notes, bytes;
	uint64_t lost;
	uint8_t *area; // Owned mapping.
	size_t page, pages;
};

int self_set_up(void **state);
int self_tear_down(void **state);
void self_need_events(void);
/** Opens and starts the session, or skips the test. */
void self_begin(struct self_run *run);
void self_touch(const struct self_run *run, size_t first, size_t count);
void self_drain(struct self_run *run);
void self_finish(struct self_run *run);
bool self_next_record(const struct self_run *run, size_t *at, uint32_t type, struct reel_record *record);
/** Samples of event 0 in those pages of the area. */
size_t self_count_faults(const struct self_run *run, size_t first, size_t count);
/** Of the first COMM record with that name; else 0. */
uint64_t self_time_of_name(const struct self_run *run, const char *name);
/** Calls itself "toucher", and touches the second SELF_PAGES pages. */
void *self_touch_as_thread(void *run);
void self_touch_in_two_threads(struct self_run *run);
