#include "analysis/profile/grid.h"

#include "base/pages.h"

static size_t size_of(const struct reel_grid *grid)
{
	return (size_t)grid->tasks * grid->kinds * grid->codes * sizeof *grid->cells;
}

void reel_grid_release(struct reel_grid *grid)
{
	reel_pages_free(grid->cells, size_of(grid));
	*grid = (struct reel_grid){ 0 };
}

bool reel_grid_make(struct reel_grid *grid, uint32_t tasks, uint32_t kinds, uint32_t codes, size_t size)
{
	reel_grid_release(grid);
	while ((double)tasks * kinds * codes * sizeof *grid->cells > (double)size) {
		tasks = tasks * UINT64_C(7) / 8;
		codes = codes * UINT64_C(7) / 8;
	}
	struct reel_grid made = { NULL, tasks, kinds, codes };
	if ((made.cells = reel_pages_new(size_of(&made))))
		*grid = made;
	return made.cells;
}

bool reel_grid_drain(struct reel_grid *grid, struct reel_inline_table *sums)
{
	enum { AHEAD = 16 };
	size_t used = 0;
	for (size_t i = 0; i < size_of(grid) / sizeof *grid->cells; i++)
		used += grid->cells[i] != 0;
	if (!reel_sums_reserve(sums, reel_sub_saturating(used, sums->count)))
		return false;
	uint64_t *cell = grid->cells;
	for (uint32_t task = 0; task < grid->tasks; task++) {
		for (uint32_t kind = 0; kind < grid->kinds; kind++) {
			if (!reel_sums_reserve(sums, grid->codes))
				return false;
			for (uint32_t code = 0; code < grid->codes; code++, cell++) {
				reel_sums_prefetch(sums, reel_sum_key(kind, task, code + AHEAD));
				if (*cell)
					reel_sums_add(sums, reel_sum_key(kind, task, code), reel_grid_take(cell));
			}
		}
	}
	return true;
}
