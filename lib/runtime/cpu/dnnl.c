#include "runtime/cpu/dnnl.h"

#include <glib.h>

#define SYMBOL_ROW(name, official, ...) {#official, offsetof(Dnnl, name)},
static const Symbol SYMBOLS[] = {ONEDNN_FUNCTIONS(SYMBOL_ROW){0}};
static const Symbol SYMBOLS_OF_2[] = {ONEDNN_2_FUNCTIONS(SYMBOL_ROW){0}};
static const Symbol SYMBOLS_OF_3[] = {ONEDNN_3_FUNCTIONS(SYMBOL_ROW){0}};
static const Symbol OPTIONAL_SYMBOLS[] = {ONEDNN_OPTIONAL_FUNCTIONS(SYMBOL_ROW){0}};

enum { LAST_MINOR_VERSION = 40 };

static bool start(void *library, void *data) {
    Dnnl *dnnl = data;
    *dnnl = (Dnnl){0};
    if (library_find(library, SYMBOLS, dnnl) || dnnl->version()->cpu_runtime != ONEDNN_OPENMP ||
        !openmp_find(&dnnl->openmp, library))
        return false;
    library_find(library, OPTIONAL_SYMBOLS, dnnl);
    dnnl->is_version_2 = dnnl->version()->major == 2;
    return !library_find(library, dnnl->is_version_2 ? SYMBOLS_OF_2 : SYMBOLS_OF_3, dnnl) &&
           dnnl->engine_create(&dnnl->engine, ONEDNN_CPU, 0) == ONEDNN_SUCCESS;
}

/* Debian's file has the minor version in its name, and the loader cannot list what it has. */
static bool start_any_minor_version(Dnnl *dnnl) {
    for (int minor = LAST_MINOR_VERSION; minor >= 0; minor--) {
        g_autofree char *file = g_strdup_printf("libdnnl.so.3.%d", minor);
        if (library_start((const char *[]){file, NULL}, start, dnnl))
            return true;
    }
    return false;
}

bool dnnl_open(Dnnl *dnnl) {
    return library_start((const char *[]){"libdnnl.so.3", "libdnnl.so.2", NULL}, start, dnnl) ||
           start_any_minor_version(dnnl);
}

void dnnl_close(Dnnl *dnnl) {
    dnnl->engine_destroy(dnnl->engine);
}

DnnlLayout *dnnl_layout_new(const Dnnl *dnnl, DpDType dtype, int rank, const int64_t *extents,
                            const int64_t *strides) {
    static const unsigned TYPES[] = {[DP_FLOAT32] = ONEDNN_FLOAT32,
                                     [DP_FLOAT16] = ONEDNN_FLOAT16,
                                     [DP_BFLOAT16] = ONEDNN_BFLOAT16};
    DnnlLayout *layout = NULL;
    if (!dnnl->is_version_2) {
        DnnlStatus status = strides
                                ? dnnl->layout_create(&layout, rank, extents, TYPES[dtype], strides)
                                : dnnl->layout_create_tagged(&layout, rank, extents, TYPES[dtype],
                                                             ONEDNN_ANY_LAYOUT);
        return status == ONEDNN_SUCCESS ? layout : NULL;
    }
    layout = g_malloc0(ONEDNN_LAYOUT_BYTES);
    DnnlStatus status =
        strides ? dnnl->layout_init(layout, rank, extents, TYPES[dtype], strides)
                : dnnl->layout_init_tagged(layout, rank, extents, TYPES[dtype], ONEDNN_ANY_LAYOUT);
    if (status != ONEDNN_SUCCESS)
        g_clear_pointer(&layout, g_free);
    return layout;
}

void dnnl_layout_free(const Dnnl *dnnl, DnnlLayout *layout) {
    if (dnnl->is_version_2)
        g_free(layout);
    else if (layout)
        dnnl->layout_destroy(layout);
}

static bool set_attributes(const Dnnl *dnnl, const LibraryCall *call, DnnlAttributes attributes) {
    DnnlEpilogue epilogue = NULL;
    if (dnnl->epilogue_create(&epilogue) != ONEDNN_SUCCESS)
        return false;
    bool is_relu = call->activation == ACTIVATION_RELU;
    /* The library's ReLU turns NaN into 0. Its ELU does not, and with this factor is the same. */
    float alpha = is_relu ? -0.0F : 0;
    DnnlStatus status = dnnl->set_scratch_mode(attributes, ONEDNN_OWN_SCRATCH);
    /* The default comes from the environment, and may round float32 factors to 16 bits. */
    if (dnnl->set_math_mode)
        status |= dnnl->set_math_mode(attributes, ONEDNN_STRICT_MATH);
    if (library_call_has(call, ROLE_RESIDUAL))
        status |= dnnl->is_version_2 ? dnnl->append_sum_2(epilogue, 1)
                                     : dnnl->append_sum_3(epilogue, 1, 0, 0);
    if (call->activation && dnnl->is_version_2)
        status |= dnnl->append_activation_2(epilogue, 1, is_relu ? ONEDNN_2_ELU : ONEDNN_2_GELU,
                                            alpha, 0);
    else if (call->activation)
        status |=
            dnnl->append_activation_3(epilogue, is_relu ? ONEDNN_3_ELU : ONEDNN_3_GELU, alpha, 0);
    status |= dnnl->set_epilogue(attributes, epilogue);
    dnnl->epilogue_destroy(epilogue);
    return status == ONEDNN_SUCCESS;
}

#define TENSORS(layouts)                                                                           \
    (layouts)[ROLE_LEFT], (layouts)[ROLE_RIGHT], (layouts)[ROLE_BIAS], (layouts)[ROLE_OUTPUT]

static DnnlStatus choose_matmul(const Dnnl *dnnl, DnnlLayout *const layouts[ROLE_COUNT],
                                DnnlAttributes attributes, DnnlChoice *choice) {
    if (!dnnl->is_version_2)
        return dnnl->choose_matmul(choice, dnnl->engine, TENSORS(layouts), attributes);
    g_autofree void *matmul = g_malloc0(ONEDNN_OPERATION_BYTES);
    DnnlStatus status = dnnl->matmul_init(matmul, TENSORS(layouts));
    return status ? status : dnnl->choose(choice, matmul, attributes, dnnl->engine, NULL);
}

static DnnlStatus choose_convolution(const Dnnl *dnnl, const LibraryCall *call,
                                     DnnlLayout *const layouts[ROLE_COUNT],
                                     DnnlAttributes attributes, DnnlChoice *choice) {
    int64_t strides[ONEDNN_MOST_RANK] = {0};
    int64_t gaps[ONEDNN_MOST_RANK] = {0};
    int64_t before[ONEDNN_MOST_RANK] = {0};
    int64_t after[ONEDNN_MOST_RANK] = {0};
    for (int dim = 0; dim < convolution_spatial_rank(call); dim++) {
        strides[dim] = call->windows[dim].stride;
        gaps[dim] = call->windows[dim].dilation - 1;
        before[dim] = call->windows[dim].before;
        after[dim] = call->windows[dim].after;
    }
    if (!dnnl->is_version_2)
        return dnnl->choose_convolution(choice, dnnl->engine, ONEDNN_INFERENCE, ONEDNN_DIRECT,
                                        TENSORS(layouts), strides, gaps, before, after, attributes);
    g_autofree void *convolution = g_malloc0(ONEDNN_OPERATION_BYTES);
    DnnlStatus status = dnnl->convolution_init(convolution, ONEDNN_INFERENCE, ONEDNN_DIRECT,
                                               TENSORS(layouts), strides, gaps, before, after);
    return status ? status : dnnl->choose(choice, convolution, attributes, dnnl->engine, NULL);
}

DnnlChoice dnnl_choose(const Dnnl *dnnl, const LibraryCall *call,
                       DnnlLayout *const layouts[ROLE_COUNT]) {
    DnnlAttributes attributes = NULL;
    DnnlChoice choice = NULL;
    if (dnnl->attributes_create(&attributes) != ONEDNN_SUCCESS)
        return NULL;
    bool chosen = set_attributes(dnnl, call, attributes) &&
                  (call->kind == CALL_MATMUL ? choose_matmul(dnnl, layouts, attributes, &choice)
                                             : choose_convolution(dnnl, call, layouts, attributes,
                                                                  &choice)) == ONEDNN_SUCCESS;
    dnnl->attributes_destroy(attributes);
    return chosen ? choice : NULL;
}
