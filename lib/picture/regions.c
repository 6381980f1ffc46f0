#include "picture/regions.h"

typedef struct {
    FrameId frame;
    uint32_t stage;
    const char *device;
    FigureId node;
} RegionMember;

/* The stage of shape arithmetic, which sorts last. */
#define SHAPE_STAGE UINT32_MAX

/* By frame: the one whose regions its figures join. An arm or a local function that runs wholly on
 * the device of its owner, with no copy, is only more work there, and joins the frame around it. */
static FrameId *find_homes(const Scene *scene) {
    g_autofree const Figure **owners = g_new0(const Figure *, scene->frame_count);
    g_autofree bool *apart = g_new0(bool, scene->frame_count);
    for (FigureId id = 0; id < scene->count; id++)
        for (FrameId arm = scene->figures[id].inner; arm != NO_ID;
             arm = scene->frames[arm].next_arm)
            owners[arm] = &scene->figures[id];
    for (FigureId id = 0; id < scene->count; id++) {
        const Figure *figure = &scene->figures[id];
        const Figure *owner = figure->frame == NO_ID ? NULL : owners[figure->frame];
        if (owner && (figure->role == ROLE_COPY || (figure->work && !figure->is_shape &&
                                                    g_strcmp0(figure->device, owner->device) != 0)))
            apart[figure->frame] = true;
    }
    for (FrameId frame = scene->frame_count; frame-- > 0;)
        if (apart[frame] && scene->frames[frame].parent != NO_ID)
            apart[scene->frames[frame].parent] = true;
    FrameId *homes = g_new(FrameId, scene->frame_count);
    for (FrameId frame = 0; frame < scene->frame_count; frame++)
        homes[frame] = owners[frame] && !apart[frame] ? homes[scene->frames[frame].parent] : frame;
    return homes;
}

static FrameId home_of(const Scene *scene, const FrameId *homes, FigureId id) {
    FrameId frame = scene->figures[id].frame;
    while (scene->figures[id].is_shape && scene->frames[frame].parent != NO_ID)
        frame = scene->frames[frame].parent;
    return frame == NO_ID ? NO_ID : homes[frame];
}

static bool touches_shape(const Scene *scene, Use use) {
    return scene->figures[use.origin].is_shape || scene->figures[use.reader].is_shape;
}

static bool crosses(const Scene *scene, const FrameId *homes, Use use) {
    return use.copy != NO_ID ||
           home_of(scene, homes, use.origin) != home_of(scene, homes, use.reader) ||
           g_strcmp0(scene->figures[use.origin].device, scene->figures[use.reader].device) != 0;
}

/* A parameter of a global function, or a source of a problem. The state of a loop is none. */
static bool is_input(const Scene *scene, FigureId id) {
    const Figure *figure = &scene->figures[id];
    return figure->frame == NO_ID
               ? !figure->operand_count
               : figure->role == ROLE_PARAMETER && scene->frames[figure->frame].parent == NO_ID;
}

/* A value that no input leads to, such as a weight or its transpose, waits for the stage of its
 * first reader. So does an input itself. */
static uint32_t *find_stages(const Scene *scene, const FrameId *homes) {
    uint32_t *stages = g_new0(uint32_t, scene->count);
    g_autofree bool *settled = g_new0(bool, scene->count);
    g_autofree bool *waits = g_new0(bool, scene->count);
    for (guint i = 0; i < scene->uses->len; i++) {
        Use use = g_array_index(scene->uses, Use, i);
        if (touches_shape(scene, use))
            continue;
        stages[use.reader] =
            MAX(stages[use.reader], stages[use.origin] + crosses(scene, homes, use));
        settled[use.reader] |= settled[use.origin] || is_input(scene, use.origin);
    }
    for (guint i = scene->uses->len; i-- > 0;) {
        Use use = g_array_index(scene->uses, Use, i);
        if (settled[use.origin] || touches_shape(scene, use))
            continue;
        uint32_t latest = stages[use.reader] - crosses(scene, homes, use);
        stages[use.origin] = waits[use.origin] ? MIN(stages[use.origin], latest) : latest;
        waits[use.origin] = true;
    }
    return stages;
}

static gint compare_regions(gconstpointer left, gconstpointer right) {
    const RegionMember *a = left;
    const RegionMember *b = right;
    if (a->frame != b->frame)
        return a->frame < b->frame ? -1 : 1;
    if (a->stage != b->stage)
        return a->stage < b->stage ? -1 : 1;
    return g_strcmp0(a->device, b->device);
}

static GArray *sort_members(const Scene *scene) {
    g_autofree FrameId *homes = find_homes(scene);
    g_autofree uint32_t *stages = find_stages(scene, homes);
    GArray *members = g_array_new(FALSE, FALSE, sizeof(RegionMember));
    for (FigureId node = 0; node < scene->count; node++) {
        const Figure *figure = &scene->figures[node];
        RegionMember member = {home_of(scene, homes, node),
                               figure->is_shape ? SHAPE_STAGE : stages[node], figure->device, node};
        if (scene_has_box(scene, node) && (!figure->is_shape || figure->work || figure->read_afar))
            g_array_append_val(members, member);
    }
    g_array_sort(members, compare_regions); /* which is stable */
    return members;
}

static Inflow *inflow_from(const Region *region, uint32_t from) {
    for (guint i = region->inflows->len; i-- > 0;)
        if (g_array_index(region->inflows, Inflow, i).from == from)
            return &g_array_index(region->inflows, Inflow, i);
    Inflow inflow = {.from = from};
    g_array_append_val(region->inflows, inflow);
    return &g_array_index(region->inflows, Inflow, region->inflows->len - 1);
}

static void connect_regions(const Scene *scene, GArray *regions, const uint32_t *region_of) {
    g_autofree bool *counted = g_new0(bool, scene->count);
    for (guint i = 0; i < scene->uses->len; i++) {
        Use use = g_array_index(scene->uses, Use, i);
        if (region_of[use.origin] == region_of[use.reader] || region_of[use.reader] == NO_ID ||
            (touches_shape(scene, use) && use.copy == NO_ID))
            continue;
        Inflow *inflow = inflow_from(&g_array_index(regions, Region, region_of[use.reader]),
                                     region_of[use.origin]);
        scene_count_copies(scene, use.copy, counted, &inflow->traffic);
    }
    for (FigureId node = 0; node < scene->count; node++)
        if (scene->figures[node].role == ROLE_COPY)
            scene_count_copies(
                scene, node, counted,
                &g_array_index(regions, Region, region_of[scene->figures[node].origin]).unread);
}

static void region_clear(void *data) {
    Region *region = data;
    g_array_unref(region->nodes);
    g_array_unref(region->inflows);
}

GArray *regions_find(const Scene *scene) {
    g_autoptr(GArray) members = sort_members(scene);
    g_autofree uint32_t *region_of = ids_unset(scene->count);
    GArray *regions = g_array_new(FALSE, FALSE, sizeof(Region));
    g_array_set_clear_func(regions, region_clear);
    for (guint i = 0; i < members->len; i++) {
        const RegionMember *member = &g_array_index(members, RegionMember, i);
        if (!i || compare_regions(member - 1, member)) {
            Region region = {.frame = member->frame,
                             .device = member->device,
                             .of_shapes = member->stage == SHAPE_STAGE,
                             .nodes = g_array_new(FALSE, FALSE, sizeof(FigureId)),
                             .inflows = g_array_new(FALSE, FALSE, sizeof(Inflow))};
            g_array_append_val(regions, region);
        }
        g_array_append_vals(g_array_index(regions, Region, regions->len - 1).nodes, &member->node,
                            1);
        region_of[member->node] = regions->len - 1;
    }
    connect_regions(scene, regions, region_of);
    return regions;
}
