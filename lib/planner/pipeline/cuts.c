/* Dynamic programming over a frontier. The nodes are put before or after the cut one at a time, and
 * all that later nodes need to know is the state of the hyperedges that are still open. Partial
 * cuts that agree in that, and nearly in time and bytes, are merged. So eight equal experts have
 * hundreds of groups, where they have millions of cuts.
 *
 * If there are too many all the same, the steps are doubled, and fewer hyperedges may be open. One
 * that finds no slot is ignored, which allows more cuts and makes none dearer. */
#include "planner/pipeline/cuts.h"

#include "support/splitmix.h"

enum { MOST_PARTIAL_CUTS = 1024, BUCKETS = 8 * MOST_PARTIAL_CUTS, MOST_SLOTS = 16 };
enum { MOST_TRAIL_ENTRIES = 1 << 20 };

/* The masks have a bit for each slot. */
typedef struct {
    uint32_t late;  /* its source is after the cut, and so must its readers be */
    uint32_t paid;  /* it has been cut */
    uint64_t key;   /* equal for those that are merged */
    CutGroup group; /* its `example` is the latest entry of its trail, or NO_ID */
} PartialCut;

/* A node that was put before a cut. Trails share their starts. */
typedef struct {
    uint32_t index; /* in the block */
    uint32_t previous;
} TrailEntry;

typedef struct {
    uint32_t hyperedge;
    uint32_t readers_left; /* in the block. 0 if the slot is free */
    CopyTimes cost;        /* once one of those is after the cut */
} OpenHyperedge;

/* A node, as the slots see it. */
typedef struct {
    uint32_t node;
    uint32_t index; /* in the block */
    uint32_t reads;
    uint32_t writes;
    uint32_t closes;
    CopyTimes cost; /* of its results that are read beyond the block, if it is before the cut */
} CutStep;

typedef struct {
    BlockCutter cutter;
    uint32_t part;
    uint32_t slot_count;
    OpenHyperedge slots[MOST_SLOTS];
    GArray *cuts;
    GArray *trails;
    /* A cache of indices into those, by key. A stale entry only keeps two cuts from merging. */
    uint16_t buckets[BUCKETS];
} CutSearch;

void sums_add_node(NodeSums *sums, const Trunk *trunk, uint32_t node) {
    for (uint32_t kind = 0; kind < trunk->model.device_count; kind++)
        sums->times[kind] += *model_time(&trunk->model, node, kind);
    sums->bytes += trunk->bytes[node];
}

static void widen_group(CutGroup *group, const CutGroup *other) {
    if (other->copies.sent + other->copies.received < group->copies.sent + group->copies.received)
        group->example = other->example;
    for (uint32_t kind = 0; kind < MOST_KINDS; kind++) {
        group->least.times[kind] = MIN(group->least.times[kind], other->least.times[kind]);
        group->most.times[kind] = MAX(group->most.times[kind], other->most.times[kind]);
    }
    group->least.bytes = MIN(group->least.bytes, other->least.bytes);
    group->most.bytes = MAX(group->most.bytes, other->most.bytes);
    group->copies.sent = MIN(group->copies.sent, other->copies.sent);
    group->copies.received = MIN(group->copies.received, other->copies.received);
}

static void add_cut(CutSearch *search, const CutStep *step, PartialCut cut) {
    cut.late &= ~step->closes;
    cut.paid &= ~step->closes;
    uint64_t place = splitmix_at((uint64_t)(cut.group.least.times[0] / search->cutter.time_step),
                                 (uint64_t)(cut.group.least.bytes / search->cutter.byte_step));
    cut.key = place << (2 * MOST_SLOTS) | cut.late << MOST_SLOTS | cut.paid;
    uint16_t *bucket = &search->buckets[splitmix_at(cut.key, 0) % BUCKETS];
    PartialCut *cuts = (PartialCut *)(void *)search->cuts->data;
    if (*bucket < search->cuts->len && cuts[*bucket].key == cut.key)
        widen_group(&cuts[*bucket].group, &cut.group);
    else
        *bucket = (uint16_t)(g_array_append_val(search->cuts, cut)->len - 1);
    search->cutter.instance->work += 12;
}

static void put_before(CutSearch *search, const CutStep *step, PartialCut cut) {
    if (cut.late & step->reads)
        return;
    sums_add_node(&cut.group.least, search->cutter.trunk, step->node);
    sums_add_node(&cut.group.most, search->cutter.trunk, step->node);
    copy_times_add(&cut.group.copies, step->cost);
    TrailEntry entry = {step->index, cut.group.example};
    cut.group.example = g_array_append_val(search->trails, entry)->len - 1;
    add_cut(search, step, cut);
}

static void put_after(CutSearch *search, const CutStep *step, PartialCut cut) {
    uint32_t unpaid = step->reads & ~(cut.late | cut.paid);
    for (uint32_t slot = 0; unpaid >> slot; slot++)
        if (unpaid >> slot & 1)
            copy_times_add(&cut.group.copies, search->slots[slot].cost);
    cut.paid |= unpaid;
    cut.late |= step->writes;
    add_cut(search, step, cut);
}

static uint32_t count_readers(const CutSearch *search, uint32_t hyperedge, uint32_t part) {
    CostInstance *instance = search->cutter.instance;
    Members members = instance->hyperedges[hyperedge].members;
    uint32_t count = 0;
    for (uint32_t i = 1; i < members.count; i++)
        count += search->cutter.trunk->parts[instance->members[members.first + i]] == part;
    instance->work += members.count;
    return count;
}

/* The bit of the slot that it takes, or 0 if it needs or finds none. */
static uint32_t open_slot(CutSearch *search, uint32_t hyperedge, CopyTimes cost) {
    OpenHyperedge open = {hyperedge, count_readers(search, hyperedge, search->part), cost};
    for (uint32_t slot = 0; open.readers_left && slot < search->slot_count; slot++) {
        if (!search->slots[slot].readers_left) {
            search->slots[slot] = open;
            return 1U << slot;
        }
    }
    return 0;
}

/* Those from earlier parts are open from the start. If a later part reads one too, its copy does
 * not depend on the cut. */
static void open_inputs(CutSearch *search, uint32_t node, GHashTable *opened) {
    const CostInstance *instance = search->cutter.instance;
    const Groups *hyperedges = &instance->hyperedges_of;
    for (uint32_t i = hyperedges->start[node]; i < hyperedges->start[node + 1]; i++) {
        uint32_t index = hyperedges->members[i];
        uint32_t source = search->cutter.trunk->parts[instance_source(instance, index)];
        double cost = instance->hyperedges[index].overhead;
        if (source < search->part && search->cutter.last_parts[index] == search->part &&
            g_hash_table_add(opened, GUINT_TO_POINTER(index)))
            open_slot(search, index, (CopyTimes){source >= search->cutter.sender ? cost : 0, cost});
    }
}

static void open_output(CutSearch *search, uint32_t hyperedge, CutStep *step) {
    double cost = search->cutter.instance->hyperedges[hyperedge].overhead;
    CopyTimes certain = {search->cutter.last_parts[hyperedge] > search->part ? cost : 0,
                         count_readers(search, hyperedge, search->part + 1) ? cost : 0};
    copy_times_add(&step->cost, certain);
    step->writes |=
        open_slot(search, hyperedge, (CopyTimes){cost - certain.sent, cost - certain.received});
}

static CutStep prepare_step(CutSearch *search, uint32_t node, uint32_t index) {
    const CostInstance *instance = search->cutter.instance;
    const Groups *hyperedges = &instance->hyperedges_of;
    CutStep step = {.node = node, .index = index};
    /* The outputs come first, or they might take a slot that this step still reads. */
    for (uint32_t i = hyperedges->start[node]; i < hyperedges->start[node + 1]; i++)
        if (instance_source(instance, hyperedges->members[i]) == node)
            open_output(search, hyperedges->members[i], &step);
    for (uint32_t i = hyperedges->start[node]; i < hyperedges->start[node + 1]; i++) {
        for (uint32_t slot = 0; slot < search->slot_count; slot++) {
            OpenHyperedge *open = &search->slots[slot];
            if (!open->readers_left || open->hyperedge != hyperedges->members[i] ||
                step.writes >> slot & 1)
                continue;
            step.reads |= 1U << slot;
            step.closes |= --open->readers_left ? 0 : 1U << slot;
        }
    }
    return step;
}

/* Returns whether the cuts stayed few enough, and the work lasted. */
static bool place_nodes(CutSearch *search, const uint32_t *nodes, uint32_t count) {
    g_autoptr(GHashTable) opened = g_hash_table_new(NULL, NULL);
    g_array_append_vals(search->cuts, &(PartialCut){.group.example = NO_ID}, 1);
    for (uint32_t i = 0; i < count; i++) {
        open_inputs(search, nodes[i], opened);
        CutStep step = prepare_step(search, nodes[i], i);
        g_autoptr(GArray) earlier = search->cuts;
        search->cuts = g_array_sized_new(FALSE, FALSE, sizeof(PartialCut), 2 * earlier->len);
        for (uint32_t k = 0; k < earlier->len; k++) {
            put_before(search, &step, g_array_index(earlier, PartialCut, k));
            put_after(search, &step, g_array_index(earlier, PartialCut, k));
        }
        if (search->cuts->len > MOST_PARTIAL_CUTS || search->trails->len > MOST_TRAIL_ENTRIES ||
            !instance_may_work(search->cutter.instance, search->cutter.limit))
            return false;
    }
    return true;
}

static void keep_group(const CutSearch *search, CutGroup group, uint32_t count, CutTable *table) {
    g_autofree uint8_t *bits = g_new0(uint8_t, (count + 7) / 8);
    for (uint32_t at = group.example; at != NO_ID;) {
        TrailEntry entry = g_array_index(search->trails, TrailEntry, at);
        bits[entry.index / 8] |= (uint8_t)(1U << (entry.index % 8));
        at = entry.previous;
        search->cutter.instance->work++;
    }
    group.example = table->examples->len;
    g_byte_array_append(table->examples, bits, (count + 7) / 8);
    g_array_append_val(table->groups, group);
}

bool cuts_append(BlockCutter cutter, const uint32_t *nodes, uint32_t count, CutTable *table) {
    if (!count) {
        g_array_append_vals(table->groups, &(CutGroup){0}, 1);
        return true;
    }
    bool are_few = false;
    for (uint32_t slots = MOST_SLOTS; !are_few && instance_may_work(cutter.instance, cutter.limit);
         slots = slots * 3 / 4) {
        g_autoptr(GArray) trails = g_array_new(FALSE, FALSE, sizeof(TrailEntry));
        CutSearch search = {cutter, cutter.trunk->parts[*nodes], slots,
                            .cuts = g_array_new(FALSE, FALSE, sizeof(PartialCut)),
                            .trails = trails};
        are_few = place_nodes(&search, nodes, count);
        for (uint32_t i = 0; are_few && i < search.cuts->len; i++)
            keep_group(&search, g_array_index(search.cuts, PartialCut, i).group, count, table);
        g_array_unref(search.cuts);
        cutter.time_step *= 2;
        cutter.byte_step *= 2;
    }
    return are_few;
}
