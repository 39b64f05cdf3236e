/* Walks of a stopped thread, of which only the stack pointer and the program counter are known. */
#include <stdlib.h>

#include "support/check.h"
#include "symbols/stack_walk.h"

enum {
	LEAF = 0x1000,
	CALLER = 0x2000,
	START = 0x3000,
	STACK = 0x7000,
	FRAME_REGISTER = 6,
	STACK_REGISTER = 7,
	PC = 16
};

static const struct reel_architecture architecture = { .stack_register = STACK_REGISTER,
						       .frame_register = FRAME_REGISTER,
						       .return_register = PC,
						       .address_mask = UINT64_MAX };

/** The frame ends with the saved frame pointer and the return address. */
static struct reel_cfi_rule *new_rule(uint8_t base, int32_t offset)
{
	struct reel_cfi_rule *rule = malloc(sizeof *rule + 2 * sizeof *rule->saved);
	require(rule);
	*rule = (struct reel_cfi_rule){ .base = base, .offset = offset, .return_register = PC, .count = 2 };
	rule->saved[0] = (struct reel_saved_register){ .number = FRAME_REGISTER, .offset = -16 };
	rule->saved[1] = (struct reel_saved_register){ .number = PC, .offset = -8 };
	return rule;
}

static struct reel_unwind_step step_at(void *context, uint64_t address, bool is_exact)
{
	(void)is_exact;
	struct reel_cfi_rule **rules = context;
	if (address >= START)
		return (struct reel_unwind_step){ .kind = REEL_STEP_OUTERMOST };
	return (struct reel_unwind_step){ rules[address >= CALLER], .kind = REEL_STEP_RULE };
}

/** From a leaf that has popped that many of its two words, through a caller that needs the frame pointer. */
static void walk_from_leaf(int popped, struct reel_walk *walk)
{
	const uint64_t words[] = { STACK + 16, CALLER + 1, 0, START + 1 };
	struct reel_cfi_rule *rules[] = { new_rule(STACK_REGISTER, 16 - 8 * popped), new_rule(FRAME_REGISTER, 16) };
	const struct reel_user_state thread = {
		.pc = LEAF,
		.sp = STACK + 8 * popped,
		.stack = { (const uint8_t *)(words + popped), sizeof words - sizeof *words * popped },
	};
	reel_walk_stack(&architecture, &(struct reel_code_source){ step_at, NULL, rules }, &thread, walk);
	free(rules[0]);
	free(rules[1]);
}

static void a_saved_frame_pointer_leads_through_the_caller(void **state)
{
	(void)state;
	REEL_LOCAL(reel_walk) walk = { 0 };
	walk_from_leaf(0, &walk);
	assert_int_equal(walk.frames.count, 3);
	assert_true(walk.is_whole);
}

static void a_popped_frame_pointer_is_missed_so_that_it_can_be_searched_for(void **state)
{
	(void)state;
	REEL_LOCAL(reel_walk) walk = { 0 };
	walk_from_leaf(1, &walk);
	assert_int_equal(walk.frames.count, 2);
	assert_true(walk.lacks_frame_pointer);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_saved_frame_pointer_leads_through_the_caller),
		cmocka_unit_test(a_popped_frame_pointer_is_missed_so_that_it_can_be_searched_for),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
