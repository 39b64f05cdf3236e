#include "rewrite/machines.h"

#include "base/hash.h"
#include "format/features.h"
#include "store/input_coverage.h"
#include "tasks/restate.h"

#define PERF_CLOCK (-1) // The kernel's default for events, which no program can read.
/** The wall clock is set now and then. A reboot moves it against the others by at least the time that it takes. */
#define CLOCK_STEP REEL_SECONDS(2)
enum { MAX_SLEW_SHARE = 2000 }; // NTP may run the wall clock 500 ppm apart from a raw one.
enum { MAX_MACHINES = INT32_MAX / REEL_PID_STRIDE };

static const struct reel_meta *meta_of(const struct reel_part *part)
{
	return part->input->meta;
}

static int32_t clock_of(const struct reel_part *part)
{
	const struct reel_attr *attr = &meta_of(part)->events.items[0]->attr;
	struct reel_clock_reference reference;
	if (reel_attr_has(attr, REEL_ATTR_USE_CLOCKID))
		return attr->clockid;
	return reel_meta_clock(meta_of(part), &reference) ? (int32_t)reference.clockid : PERF_CLOCK;
}

/** What to add to the part's times to get the wall clock's. */
static bool wall_offset(const struct reel_part *part, int64_t *offset)
{
	struct reel_clock_reference reference = { 0 };
	bool is_known = reel_meta_clock(meta_of(part), &reference);
	*offset = (int64_t)(reference.wall_ns - reference.clock_ns);
	return is_known || clock_of(part) == CLOCK_REALTIME;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return REEL_MIN(a - b, b - a);
}

static bool have_one_recorder(const struct reel_part *a, const struct reel_part *b)
{
	REEL_LOCAL(reel_coverage) first = { 0 };
	REEL_LOCAL(reel_coverage) second = { 0 };
	return reel_coverage_decode(meta_of(a), &first) && reel_coverage_decode(meta_of(b), &second) &&
	       !memcmp(&first.recorder, &second.recorder, sizeof first.recorder);
}

/** 1 or 0 where both state the feature, and -1 otherwise. */
static int agree_on(const struct reel_part *a, const struct reel_part *b, unsigned feature)
{
	const char *first = reel_meta_string(meta_of(a), feature), *second = reel_meta_string(meta_of(b), feature);
	return first && *first && second && *second ? !strcmp(first, second) : -1;
}

static struct reel_build_id kernel_build(const struct reel_part *part)
{
	struct reel_build_id_entry entry;
	for (size_t position = 0; reel_meta_next_build_id(meta_of(part), &position, &entry);)
		if (!strcmp(entry.path, "[kernel.kallsyms]"))
			return entry.id;
	return (struct reel_build_id){ 0 };
}

/** Gives both kernels' maps, if they state the address of the same symbol. */
static bool find_kernels(const struct reel_part *a, const struct reel_part *b, struct reel_mapping *one,
			 struct reel_mapping *other)
{
	return reel_kernel_text(reel_tasks_kernel(a->tasks, REEL_KEY_LAST, NULL, NULL), one) &&
	       reel_kernel_text(reel_tasks_kernel(b->tasks, REEL_KEY_LAST, NULL, NULL), other) && one->offset &&
	       other->offset && !strcmp(one->image->path, other->image->path);
}

static const char *kernel_difference(const struct reel_part *a, const struct reel_part *b, bool is_scanned)
{
	struct reel_build_id first = kernel_build(a), second = kernel_build(b);
	if (!agree_on(a, b, REEL_FEATURE_OSRELEASE) || !agree_on(a, b, REEL_FEATURE_ARCH) ||
	    (first.size && second.size && !reel_build_id_matches(&first, &second)))
		return "different kernels";
	struct reel_mapping one, other;
	bool has_moved = is_scanned && find_kernels(a, b, &one, &other) && one.offset != other.offset;
	return has_moved ? "different boots: the kernel lies at different addresses" : NULL;
}

static bool clock_has_restarted(const struct reel_part *a, const struct reel_part *b)
{
	struct reel_clock_reference first, second;
	if (!reel_meta_clock(meta_of(a), &first) || !reel_meta_clock(meta_of(b), &second) ||
	    first.clockid != second.clockid)
		return false;
	uint64_t slew =
		first.clockid == CLOCK_MONOTONIC_RAW ? distance(first.wall_ns, second.wall_ns) / MAX_SLEW_SHARE : 0;
	return distance(first.wall_ns - first.clock_ns, second.wall_ns - second.clock_ns) > CLOCK_STEP + slew;
}

/** What shows that the two are not from one boot of one machine; or NULL. */
static const char *difference(const struct reel_part *a, const struct reel_part *b, bool is_scanned)
{
	int same_boot = agree_on(a, b, REEL_FEATURE_BOOT_ID);
	// Containers have host names and pids of their own.
	if (!agree_on(a, b, REEL_FEATURE_HOSTNAME))
		return "different hosts";
	if (same_boot >= 0)
		return same_boot ? NULL : "different boots";
	const char *reason = kernel_difference(a, b, is_scanned);
	if (!reason && clock_has_restarted(a, b))
		reason = "different boots, or the machine slept between them: their clocks disagree about the date";
	return reason && have_one_recorder(a, b) ? NULL : reason;
}

static struct reel_error *refuse(const struct reel_part *a, const struct reel_part *b, const char *reason)
{
	return reel_error_new(
		REEL_ERR_UNSUPPORTED,
		"%s and %s come from %s; perfreel merge --force joins them all the same, and keeps their pids apart",
		a->input->path, b->input->path, reason);
}

/** The first input of each kind so far. A night's files are all of one kind, so they need not be compared in pairs. */
struct examples {
	REEL_VEC(const struct reel_part *) parts;
	struct reel_table kinds;
};

static void examples_release(struct examples *examples)
{
	reel_vec_release(&examples->parts);
	reel_table_release(&examples->kinds);
}

/** A hash of all that `difference` looks at. */
static uint64_t kind_of(const struct reel_part *part)
{
	static const unsigned features[] = { REEL_FEATURE_HOSTNAME, REEL_FEATURE_BOOT_ID, REEL_FEATURE_OSRELEASE,
					     REEL_FEATURE_ARCH };
	const struct reel_meta *meta = meta_of(part);
	struct reel_build_id build = kernel_build(part);
	struct reel_clock_reference clock = { 0 };
	struct reel_mapping text = { 0 };
	REEL_LOCAL(reel_coverage) coverage = { 0 };
	if (!meta->features[REEL_FEATURE_BOOT_ID].data) {
		reel_meta_clock(meta, &clock);
		reel_coverage_decode(meta, &coverage);
		reel_kernel_text(reel_tasks_kernel(part->tasks, REEL_KEY_LAST, NULL, NULL), &text);
	}
	uint64_t hash = reel_hash_bytes(build.bytes, build.size) ^
			reel_hash_bytes(&coverage.recorder, sizeof coverage.recorder);
	for (size_t i = 0; i < REEL_COUNT(features); i++)
		hash = reel_hash_word(hash) +
		       reel_hash_bytes(meta->features[features[i]].data, meta->features[features[i]].size);
	const uint64_t words[] = { hash, text.offset, clock.clockid,
				   (clock.wall_ns - clock.clock_ns) / REEL_SECONDS(1) };
	return reel_hash_bytes(words, sizeof words);
}

/** The first of the earlier inputs that may be from the same boot; the part itself if none is. Parts come in order. */
static struct reel_error *find_sibling(const struct reel_recording *recording, struct examples *examples,
				       const struct reel_part *part, bool force, const struct reel_part **sibling)
{
	*sibling = part;
	REEL_EACH(other, &examples->parts) {
		const char *reason = difference(*other, part, recording->is_scanned);
		if (reason && !force)
			return refuse(*other, part, reason);
		if (!reason && *sibling == part)
			*sibling = *other;
	}
	REEL_TRY_ALLOC(reel_table_put(&examples->kinds, kind_of(part)));
	REEL_TRY_ALLOC(examples->kinds.count == examples->parts.count || reel_vec_push(&examples->parts, part));
	return NULL;
}

size_t reel_machines_clock_owner(const struct reel_recording *recording)
{
	size_t owner = 0;
	while (owner + 1 < recording->parts.count && recording->parts.items[owner].shift)
		owner++;
	return owner;
}

/** The first input with a reference, unless another was recorded before its clock began: times cannot be negative. */
static const struct reel_part *choose_clock(const struct reel_recording *recording)
{
	const struct reel_part *chosen = NULL;
	int64_t chosen_offset = 0, offset;
	REEL_EACH(part, &recording->parts) {
		struct reel_clock_reference reference;
		bool is_earlier =
			reel_meta_clock(meta_of(part), &reference) && (int64_t)reference.wall_ns < chosen_offset;
		if (wall_offset(part, &offset) && (!chosen || is_earlier)) {
			chosen = part;
			chosen_offset = offset;
		}
	}
	return chosen ?: recording->parts.items;
}

static struct reel_error *check_times(const struct reel_recording *recording, const struct reel_part *part, bool force)
{
	if (meta_of(part)->swap != meta_of(recording->parts.items)->swap)
		return reel_error_new(
			REEL_ERR_UNSUPPORTED,
			"%s and %s have different byte orders, which one file cannot mix; the reading commands take both",
			recording->parts.items->input->path, part->input->path);
	if (!force && !meta_of(part)->events.items[0]->layout.time)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "%s has no timestamps; perfreel merge --force puts its records first",
				      part->input->path);
	return NULL;
}

static struct reel_error *align_part(const struct reel_recording *recording, struct reel_part *part,
				     const struct reel_part *owner, bool force)
{
	int64_t from, to;
	if (clock_of(part) == clock_of(owner) && !difference(owner, part, false))
		return NULL;
	// Inputs that share a clock must move together, whatever the jitter in their references.
	for (const struct reel_part *other = recording->parts.items; other < part; other++) {
		if (clock_of(other) == clock_of(part) && !difference(other, part, false)) {
			part->shift = other->shift;
			return NULL;
		}
	}
	if (wall_offset(part, &from) && wall_offset(owner, &to)) {
		part->shift = (int64_t)((uint64_t)from - (uint64_t)to);
		return NULL;
	}
	const char *lacking = wall_offset(part, &from) ? owner->input->path : part->input->path;
	if (!force)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "%s and %s use different clocks, and %s has no wall-clock reference; "
				      "record with -k mono, or let perfreel merge --force take the times as they are",
				      owner->input->path, part->input->path, lacking);
	reel_note(recording->observer, "%s has no wall-clock reference, so the times are not aligned", lacking);
	return NULL;
}

struct reel_error *reel_machines_align(struct reel_recording *recording, bool force)
{
	if (recording->parts.count < 2)
		return NULL;
	const struct reel_part *owner = choose_clock(recording), *sibling;
	REEL_LOCAL(examples) examples = { 0 };
	REEL_EACH(part, &recording->parts) {
		REEL_TRY(find_sibling(recording, &examples, part, force, &sibling));
		REEL_TRY(check_times(recording, part, force));
		part->shift = 0;
		REEL_TRY(align_part(recording, part, owner, force));
	}
	return NULL;
}

/** A command that did not align its inputs before the scan can join only those that need no shift. */
static struct reel_error *check_aligned(const struct reel_recording *recording, const struct reel_part *part,
					bool force)
{
	const struct reel_part *first = recording->parts.items;
	if (part != first)
		REEL_TRY(check_times(recording, part, force));
	if (force || clock_of(part) == clock_of(first) || part->shift != first->shift)
		return NULL;
	int64_t from, to;
	if (wall_offset(part, &from) && wall_offset(first, &to) && from == to)
		return NULL;
	return reel_error_new(REEL_ERR_UNSUPPORTED,
			      "%s and %s use different clocks; join them with perfreel merge first", first->input->path,
			      part->input->path);
}

/** Whether anything would have shown it, had they been from different boots. */
static bool can_compare_boots(const struct reel_part *a, const struct reel_part *b)
{
	struct reel_clock_reference reference;
	struct reel_mapping one, other;
	struct reel_coverage first, second;
	if (agree_on(a, b, REEL_FEATURE_BOOT_ID) >= 0 || find_kernels(a, b, &one, &other) ||
	    (reel_meta_clock(meta_of(a), &reference) && reel_meta_clock(meta_of(b), &reference)))
		return true;
	reel_input_coverage(a->input, &first);
	reel_input_coverage(b->input, &second);
	return !memcmp(&first.recorder, &second.recorder, sizeof first.recorder);
}

struct reel_error *reel_machines_place(const struct reel_recording *recording, bool force,
				       struct reel_machine_place *places)
{
	const struct reel_part *first = recording->parts.items, *sibling;
	uint32_t machines = 0;
	bool has_assumed = false;
	REEL_LOCAL(examples) examples = { 0 };
	REEL_EACH(part, &recording->parts) {
		REEL_TRY(find_sibling(recording, &examples, part, force, &sibling));
		REEL_TRY(check_aligned(recording, part, force));
		struct reel_machine_place *place = &places[part - first];
		if (sibling != part) {
			*place = places[sibling - first];
			bool assumes = !has_assumed && !can_compare_boots(sibling, part);
			has_assumed |= assumes;
			if (assumes)
				reel_note(recording->observer,
					  "%s and %s do not say which boot they are from, and are taken to be from one",
					  sibling->input->path, part->input->path);
			continue;
		}
		if (machines == MAX_MACHINES)
			return reel_error_new(REEL_ERR_LIMIT, "one file has room for the pids of %d machines",
					      MAX_MACHINES);
		*place = (struct reel_machine_place){ machines++, kernel_difference(first, part, true) != NULL };
		if (part != first)
			reel_note(recording->observer, "the pids of %s are raised by %s%s", part->input->path,
				  reel_format_count((uint64_t)place->machine * REEL_PID_STRIDE).text,
				  place->has_other_kernel ?
					  ", and its kernel frames stay unnamed, since a file describes one kernel" :
					  "");
	}
	return NULL;
}
