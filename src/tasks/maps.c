/*
 * A treap of mappings by start address. A change copies only the nodes on its path that another version shares.
 *
 * In a large tree that path is long, and a reader keeps every version. So the latest few mappings wait in a list in
 * front of the tree, at one node a version, and then enter it together, which copies their common path once.
 */
#include "tasks/maps.h"

#include "base/hash.h"

struct reel_maps {
	struct reel_mapping mapping;
	struct reel_maps *child[2]; // Counted. In the list, child[OLDER] is the version before.
	uint32_t references;
	uint32_t priority : 24;
	uint32_t waiting : 8; // The length of the list from here on; 0 in the tree.
};

enum side { LOWER, HIGHER, OLDER = LOWER };
enum { MOST_WAITING = 16, LONG_PATH = 7 };

static bool identities_equal(const struct reel_file_identity *a, const struct reel_file_identity *b)
{
	return a->build_id.size == b->build_id.size &&
	       memcmp(a->build_id.bytes, b->build_id.bytes, REEL_BUILD_ID_MAX) == 0 && a->major == b->major &&
	       a->minor == b->minor && a->inode == b->inode && a->generation == b->generation;
}

struct reel_image *reel_image_get(struct reel_table *registry, enum reel_image_kind kind, const char *path,
				  const struct reel_file_identity *identity)
{
	size_t length = strlen(path);
	const uint64_t parts[] = { reel_hash_bytes(path, length),
				   reel_hash_bytes(identity->build_id.bytes, REEL_BUILD_ID_MAX),
				   identity->inode,
				   identity->generation,
				   (uint64_t)identity->major << 32 | identity->minor,
				   kind };
	uint64_t key = reel_hash_bytes(parts, sizeof parts);
	struct reel_image *image;
	for (; (image = reel_table_get(registry, key)); key++) {
		if (image->kind == kind && identities_equal(&image->identity, identity) &&
		    strcmp(image->path, path) == 0) {
			image->references++;
			return image;
		}
	}
	image = malloc(sizeof *image + length + 1);
	union reel_value *slot = image ? reel_table_put(registry, key) : NULL;
	if (!slot) {
		free(image);
		return NULL;
	}
	*image = (struct reel_image){ kind, *identity, 1, registry, key };
	memcpy(image->path, path, length + 1);
	slot->pointer = image;
	return image;
}

void reel_image_drop(struct reel_image *image)
{
	if (!image || --image->references)
		return;
	reel_table_remove(image->registry, image->registry_key);
	free(image);
}

const struct reel_mapping *reel_maps_next(const struct reel_maps *maps, uint64_t address)
{
	// A mapping in the list overlaps an older one either exactly, and then hides it, or not at all.
	const struct reel_mapping *listed = NULL, *best = NULL;
	for (; maps && maps->waiting; maps = maps->child[OLDER])
		if (address < maps->mapping.end && (!listed || maps->mapping.start < listed->start))
			listed = &maps->mapping;
	for (; maps; maps = maps->child[address >= maps->mapping.end]) {
		if (address < maps->mapping.end) {
			best = &maps->mapping;
			if (address >= best->start)
				break;
		}
	}
	return listed && (!best || listed->start <= best->start) ? listed : best;
}

const struct reel_mapping *reel_maps_find(const struct reel_maps *maps, uint64_t address)
{
	const struct reel_mapping *mapping = reel_maps_next(maps, address);
	return mapping && mapping->start <= address ? mapping : NULL;
}

struct reel_maps *reel_maps_hold(const struct reel_maps *maps)
{
	struct reel_maps *held = (struct reel_maps *)maps;
	if (held)
		held->references++;
	return held;
}

void reel_maps_drop(struct reel_maps *maps)
{
	if (!maps || --maps->references)
		return;
	reel_maps_drop(maps->child[LOWER]);
	reel_maps_drop(maps->child[HIGHER]);
	reel_image_drop(maps->mapping.image);
	free(maps);
}

/* The functions below consume the trees that they are given. After a failure they only keep the counts right. */

static struct reel_maps *new_node(const struct reel_mapping *mapping, bool *failed)
{
	struct reel_maps *node = malloc(sizeof *node);
	if (!node) {
		*failed = true;
		return NULL;
	}
	*node = (struct reel_maps){ .mapping = *mapping, .references = 1 };
	node->priority = reel_hash_bytes(&mapping->start, sizeof mapping->start) & 0xffffff;
	mapping->image->references++;
	return node;
}

/* The node itself if nobody else sees it, or else a copy. */
static struct reel_maps *make_private(struct reel_maps *node, bool *failed)
{
	if (!node || node->references == 1)
		return node;
	struct reel_maps *copy = new_node(&node->mapping, failed);
	if (copy) {
		copy->child[LOWER] = reel_maps_hold(node->child[LOWER]);
		copy->child[HIGHER] = reel_maps_hold(node->child[HIGHER]);
	}
	node->references--;
	return copy;
}

/* parts[LOWER] gets the mappings that start below `address`. */
static void split(struct reel_maps *tree, uint64_t address, struct reel_maps *parts[2], bool *failed)
{
	struct reel_maps **hooks[2] = { &parts[LOWER], &parts[HIGHER] };
	while ((tree = make_private(tree, failed))) {
		enum side side = tree->mapping.start < address ? LOWER : HIGHER;
		*hooks[side] = tree;
		hooks[side] = &tree->child[!side];
		tree = tree->child[!side];
	}
	*hooks[LOWER] = *hooks[HIGHER] = NULL;
}

static struct reel_maps *join(struct reel_maps *lower, struct reel_maps *higher, bool *failed)
{
	if (!lower || !higher)
		return lower ? lower : higher;
	bool lower_leads = lower->priority >= higher->priority;
	struct reel_maps *root = make_private(lower_leads ? lower : higher, failed);
	if (!root)
		return lower_leads ? higher : lower;
	if (lower_leads)
		root->child[HIGHER] = join(root->child[HIGHER], higher, failed);
	else
		root->child[LOWER] = join(lower, root->child[LOWER], failed);
	return root;
}

/* What remains of `old` between two addresses. A kernel image's offset is an address, and stays as it is. */
static struct reel_maps *new_remnant(const struct reel_mapping *old, uint64_t start, uint64_t end, bool *failed)
{
	struct reel_mapping remnant = *old;
	remnant.offset += old->image->kind == REEL_IMAGE_KERNEL ? 0 : start - old->start;
	remnant.start = start;
	remnant.end = end;
	return start < end ? new_node(&remnant, failed) : NULL;
}

static struct reel_maps *assign_in_tree(struct reel_maps *tree, const struct reel_mapping *mapping, bool *failed)
{
	const struct reel_mapping *head = reel_maps_find(tree, mapping->start);
	const struct reel_mapping *tail = reel_maps_find(tree, mapping->end - 1);
	struct reel_maps *middle = mapping->image ? new_node(mapping, failed) : NULL;
	if (head)
		middle = join(new_remnant(head, head->start, mapping->start, failed), middle, failed);
	if (tail)
		middle = join(middle, new_remnant(tail, mapping->end, tail->end, failed), failed);

	struct reel_maps *outer[2], *inner[2];
	split(tree, head ? head->start : mapping->start, outer, failed);
	split(outer[HIGHER], mapping->end, inner, failed);
	reel_maps_drop(inner[LOWER]);
	return join(join(outer[LOWER], middle, failed), inner[HIGHER], failed);
}

/* The same address space with no list. This one does not consume `maps`. */
static struct reel_maps *as_tree(const struct reel_maps *maps, bool *failed)
{
	if (!maps || !maps->waiting)
		return reel_maps_hold(maps);
	return assign_in_tree(as_tree(maps->child[OLDER], failed), &maps->mapping, failed);
}

static bool should_wait(const struct reel_maps *maps, const struct reel_mapping *mapping)
{
	unsigned depth = 0;
	for (const struct reel_maps *at = maps; at && !at->waiting; at = at->child[mapping->start >= at->mapping.end])
		depth++;
	if (!maps || !mapping->image || (maps->waiting ? maps->waiting == MOST_WAITING : depth < LONG_PATH))
		return false;
	const struct reel_mapping *next = reel_maps_next(maps, mapping->start);
	return !next || next->start >= mapping->end || (next->start == mapping->start && next->end == mapping->end);
}

bool reel_maps_assign(struct reel_maps **maps, const struct reel_mapping *mapping)
{
	if (mapping->start >= mapping->end)
		return true;
	bool failed = false;
	struct reel_maps *changed; // The old version is held throughout, so that a failure leaves it whole.
	if (!should_wait(*maps, mapping)) {
		changed = assign_in_tree(as_tree(*maps, &failed), mapping, &failed);
	} else if ((changed = new_node(mapping, &failed))) {
		changed->waiting = (*maps)->waiting + 1;
		changed->child[OLDER] = reel_maps_hold(*maps);
	}
	reel_maps_drop(failed ? changed : *maps);
	if (!failed)
		*maps = changed;
	return !failed;
}
