#include "picture/regions.h"

typedef struct {
    FrameId frame;
    uint32_t stage;
    const char *device;
    FigureId node;
} RegionMember;

static bool crosses(const Scene *scene, Use use) {
    return use.copy != NO_ID ||
           scene->figures[use.origin].frame != scene->figures[use.reader].frame ||
           g_strcmp0(scene->figures[use.origin].device, scene->figures[use.reader].device) != 0;
}

/* A value without inputs, such as a weight, waits for the stage of its first reader. */
static uint32_t *find_stages(const Scene *scene) {
    uint32_t *stages = g_new0(uint32_t, scene->count);
    g_autofree bool *settled = g_new0(bool, scene->count);
    g_autofree bool *waits = g_new0(bool, scene->count);
    for (guint i = 0; i < scene->uses->len; i++) {
        Use use = g_array_index(scene->uses, Use, i);
        stages[use.reader] = MAX(stages[use.reader], stages[use.origin] + crosses(scene, use));
        settled[use.reader] = true;
    }
    for (guint i = 0; i < scene->uses->len; i++) {
        Use use = g_array_index(scene->uses, Use, i);
        if (settled[use.origin])
            continue;
        uint32_t latest = stages[use.reader] - crosses(scene, use);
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
    g_autofree uint32_t *stages = find_stages(scene);
    GArray *members = g_array_new(FALSE, FALSE, sizeof(RegionMember));
    for (FigureId node = 0; node < scene->count; node++) {
        RegionMember member = {scene->figures[node].frame, stages[node],
                               scene->figures[node].device, node};
        if (scene_has_box(scene, node))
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
        if (region_of[use.origin] == region_of[use.reader])
            continue;
        Inflow *inflow = inflow_from(&g_array_index(regions, Region, region_of[use.reader]),
                                     region_of[use.origin]);
        for (FigureId copy = use.copy;
             copy != NO_ID && scene->figures[copy].role == ROLE_COPY && !counted[copy];
             copy = scene_operand(scene, copy, 0)) {
            traffic_add(&inflow->traffic, scene->figures[copy].traffic);
            counted[copy] = true;
        }
    }
    for (FigureId node = 0; node < scene->count; node++)
        if (scene->figures[node].role == ROLE_COPY && !counted[node])
            traffic_add(
                &g_array_index(regions, Region, region_of[scene->figures[node].origin]).unread,
                scene->figures[node].traffic);
}

static void region_clear(void *data) {
    Region *region = data;
    g_array_unref(region->nodes);
    g_array_unref(region->inflows);
}

GArray *regions_find(const Scene *scene) {
    g_autoptr(GArray) members = sort_members(scene);
    g_autofree uint32_t *region_of = g_new0(uint32_t, scene->count);
    GArray *regions = g_array_new(FALSE, FALSE, sizeof(Region));
    g_array_set_clear_func(regions, region_clear);
    for (guint i = 0; i < members->len; i++) {
        const RegionMember *member = &g_array_index(members, RegionMember, i);
        if (!i || compare_regions(member - 1, member)) {
            Region region = {.frame = member->frame,
                             .device = member->device,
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
