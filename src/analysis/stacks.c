#include "analysis/stacks.h"

/** The shortcut for whole stacks costs memory by their depth, so it starts afresh when it holds this many. */
enum { MAX_RECENT_STACKS = 1 << 18 };

static bool make_room(struct reel_numbers *numbers, size_t index)
{
	return index < numbers->count || reel_vec_resize(numbers, index + 1);
}

static uint32_t add_function(struct reel_stacks *stacks, const struct reel_function *function)
{
	stacks->key.size = 0;
	reel_buffer_add(&stacks->key, function->dso->name, strlen(function->dso->name) + 1);
	reel_buffer_text(&stacks->key, function->name);
	if (stacks->key.failed || !reel_vec_reserve(&stacks->functions, stacks->functions.count + 1))
		return REEL_STACK_NONE;
	uint32_t number = reel_intern_add(&stacks->function_keys, stacks->key.data, stacks->key.size);
	if (number == stacks->functions.count)
		stacks->functions.items[stacks->functions.count++] = function;
	return number;
}

static uint32_t add_place(struct reel_stacks *stacks, struct reel_code_location place)
{
	uint32_t file = REEL_INTERN_NONE;
	if (place.file) {
		file = reel_intern_add(&stacks->files, place.file, strlen(place.file));
		if (file == REEL_INTERN_NONE)
			return REEL_STACK_NONE;
		place.file = reel_intern_text(&stacks->files, file);
	}
	if (place.function == REEL_STACK_NONE || !reel_vec_reserve(&stacks->places, stacks->places.count + 1))
		return REEL_STACK_NONE;
	const uint32_t key[] = { place.function, file, place.line, place.is_inlined };
	uint32_t number = reel_intern_add(&stacks->place_keys, key, sizeof key);
	if (number == stacks->places.count)
		stacks->places.items[stacks->places.count++] = place;
	return number;
}

uint32_t reel_stacks_location(struct reel_stacks *stacks, const struct reel_function *function)
{
	return add_place(stacks, (struct reel_code_location){ .function = add_function(stacks, function) });
}

static inline uint32_t plain_place(struct reel_stacks *stacks, const struct reel_function *function)
{
	if (!make_room(&stacks->plain_places, function->number))
		return REEL_STACK_NONE;
	uint32_t *known = &stacks->plain_places.items[function->number];
	if (REEL_UNLIKELY(!*known))
		*known = reel_stacks_location(stacks, function) + 1;
	return *known - 1;
}

static inline uint32_t frame_place(struct reel_stacks *stacks, const struct reel_frame *frame)
{
	uint32_t plain = plain_place(stacks, frame->function);
	if (REEL_LIKELY(!frame->file && !frame->is_inlined) || plain == REEL_STACK_NONE)
		return plain;
	return add_place(stacks, (struct reel_code_location){ .file = frame->file,
							      .function = stacks->places.items[plain].function,
							      .line = frame->line,
							      .is_inlined = frame->is_inlined });
}

uint32_t reel_stacks_child(struct reel_stacks *stacks, uint32_t parent, uint32_t place)
{
	if (parent == REEL_STACK_NONE || place == REEL_STACK_NONE)
		return REEL_STACK_NONE;
	union reel_value *child = reel_table_put(&stacks->children, (uint64_t)parent << 32 | place);
	if (!child)
		return REEL_STACK_NONE;
	if (child->number)
		return child->number;
	if (!stacks->nodes.count && !reel_vec_push(&stacks->nodes, (struct reel_stack_node){ 0, REEL_STACK_NONE }))
		return REEL_STACK_NONE;
	if (stacks->nodes.count == REEL_STACK_NONE ||
	    !reel_vec_push(&stacks->nodes, (struct reel_stack_node){ parent, place }))
		return REEL_STACK_NONE;
	child->number = stacks->nodes.count - 1;
	return child->number;
}

uint32_t reel_stacks_add_lone(struct reel_stacks *stacks, const struct reel_function *function)
{
	uint32_t stack = reel_stacks_find_lone(stacks, function->number);
	if (stack != REEL_STACK_NONE || !make_room(&stacks->lone_stacks, function->number))
		return stack;
	stack = reel_stacks_child(stacks, REEL_STACK_ROOT, plain_place(stacks, function));
	stacks->lone_stacks.items[function->number] = stack + 1;
	return stack;
}

static uint32_t add_path(struct reel_stacks *stacks, const uint32_t *places, size_t count)
{
	if (stacks->recent_stacks.count == MAX_RECENT_STACKS) {
		reel_intern_release(&stacks->recent);
		stacks->recent = (struct reel_intern){ 0 };
		stacks->recent_stacks.count = 0;
	}
	uint32_t recent = reel_intern_add(&stacks->recent, places, count * sizeof *places);
	if (recent == REEL_INTERN_NONE || !make_room(&stacks->recent_stacks, recent))
		return REEL_STACK_NONE;
	uint32_t *stack = &stacks->recent_stacks.items[recent];
	if (*stack == REEL_STACK_ROOT)
		for (size_t i = count; i--;)
			*stack = reel_stacks_child(stacks, *stack, places[i]);
	return *stack;
}

uint32_t reel_stacks_add(struct reel_stacks *stacks, struct reel_stack stack)
{
	if (!stack.count)
		return REEL_STACK_ROOT;
	if (!reel_vec_reserve(&stacks->path, stack.count))
		return REEL_STACK_NONE;
	for (size_t i = 0; i < stack.count; i++)
		stacks->path.items[i] = frame_place(stacks, &stack.frames[i]);
	return add_path(stacks, stacks->path.items, stack.count);
}

static uint32_t import_place(struct reel_stacks *into, const struct reel_stacks *from, struct reel_stack_import *import,
			     uint32_t number)
{
	if (!make_room(&import->places, number))
		return REEL_STACK_NONE;
	if (!import->places.items[number]) {
		struct reel_code_location place = from->places.items[number];
		place.function = add_function(into, from->functions.items[place.function]);
		import->places.items[number] = add_place(into, place) + 1;
	}
	return import->places.items[number] - 1;
}

uint32_t reel_stacks_import_slowly(struct reel_stacks *into, const struct reel_stacks *from,
				   struct reel_stack_import *import, uint32_t stack)
{
	if (stack == REEL_STACK_NONE || !make_room(&import->stacks, stack))
		return REEL_STACK_NONE;
	uint32_t *known = import->stacks.items;
	known[REEL_STACK_ROOT] = REEL_STACK_ROOT + 1;
	struct reel_numbers *missing = &into->path;
	for (missing->count = 0; !known[stack]; stack = from->nodes.items[stack].parent)
		if (!reel_vec_push(missing, stack))
			return REEL_STACK_NONE;
	uint32_t imported = known[stack] - 1;
	while (missing->count) {
		stack = missing->items[--missing->count];
		imported = reel_stacks_child(into, imported,
					     import_place(into, from, import, from->nodes.items[stack].place));
		known[stack] = imported + 1;
	}
	return imported;
}

bool reel_stacks_path(const struct reel_stacks *stacks, uint32_t stack, struct reel_numbers *path)
{
	for (path->count = 0; stack != REEL_STACK_ROOT; stack = stacks->nodes.items[stack].parent)
		if (!reel_vec_push(path, stacks->nodes.items[stack].place))
			return false;
	return true;
}

void reel_numbers_release(struct reel_numbers *numbers)
{
	reel_vec_release(numbers);
}

void reel_stack_import_release(struct reel_stack_import *import)
{
	reel_vec_release(&import->stacks);
	reel_vec_release(&import->places);
}

void reel_stacks_release(struct reel_stacks *stacks)
{
	reel_vec_release(&stacks->functions);
	reel_vec_release(&stacks->places);
	reel_vec_release(&stacks->nodes);
	reel_intern_release(&stacks->function_keys);
	reel_intern_release(&stacks->place_keys);
	reel_intern_release(&stacks->files);
	reel_table_release(&stacks->children);
	reel_vec_release(&stacks->plain_places);
	reel_vec_release(&stacks->lone_stacks);
	reel_intern_release(&stacks->recent);
	reel_vec_release(&stacks->recent_stacks);
	reel_vec_release(&stacks->path);
	reel_buffer_release(&stacks->key);
	*stacks = (struct reel_stacks){ 0 };
}
