/*
 * The kernel's copy of a stack stops at the first page that is not present, as in a large buffer that the thread has
 * never written to. Reading such a page from outside maps the shared page of zeros there, so later copies are whole.
 * The sample itself can use what was read only if its thread has not run since.
 */
#pragma once

#include "format/sample.h"

/** Whether the copy is shorter than was asked for, and ends where a page does. */
bool reel_stack_may_have_hole(const struct reel_record *record, const struct reel_sample *sample, uint64_t sp);
/**
 * Reads the stack from the process into `stack`. True if it gave more than the copy, and the thread is blocked at the
 * same place. It is then in the same wait, unless its event has sampled it again by now. It can wait for the process.
 */
bool reel_stack_read_again(const struct reel_record *record, const struct reel_sample *sample, uint64_t sp,
			   struct reel_buffer *stack);
