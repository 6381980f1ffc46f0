/* NumPy's .npy files: a magic string, a version, the length of a Python dictionary that describes
 * the array, that dictionary, and the elements. */
#include "runtime/tensor/tensor.h"
#include "support/diagnostics.h"
#include "support/draft.h"
#include "support/dtype.h"
#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NPY_MAGIC "\223NUMPY"
#define NPY_SPACE " \t\r\n"
enum { MAGIC_SIZE = sizeof NPY_MAGIC - 1, LENGTH_OFFSET = MAGIC_SIZE + 2 };

/* NumPy aligns the elements, and leaves room for the first dimension to grow in place. */
enum { DATA_ALIGNMENT = 64, GROWTH_DIGITS = 21 };

/* NumPy has no bfloat16. It saves that of ml_dtypes, which JAX and ONNX use, as two raw bytes. */
static const char TYPE_CODES[DTYPE_COUNT][3] = {
    [DP_BOOL] = "b1",    [DP_INT8] = "i1",    [DP_INT16] = "i2",   [DP_INT32] = "i4",
    [DP_INT64] = "i8",   [DP_UINT8] = "u1",   [DP_UINT16] = "u2",  [DP_UINT32] = "u4",
    [DP_UINT64] = "u8",  [DP_FLOAT16] = "f2", [DP_FLOAT32] = "f4", [DP_FLOAT64] = "f8",
    [DP_BFLOAT16] = "V2"};

typedef struct {
    char descr[32];
    bool fortran_order;
    size_t rank; /* may pass DP_MAX_RANK */
    int64_t dims[DP_MAX_RANK];
} NpyHeader;

static bool skip(const char **text, const char *token) {
    *text += strspn(*text, NPY_SPACE);
    bool found = g_str_has_prefix(*text, token);
    *text += found ? strlen(token) : 0;
    return found;
}

static bool parse_string(const char **text, char *out, size_t capacity) {
    if (!skip(text, "'") && !skip(text, "\""))
        return false;
    const char *end = strchr(*text, (*text)[-1]);
    if (!end)
        return false;
    g_strlcpy(out, *text, MIN(capacity, (size_t)(end - *text) + 1));
    *text = end + 1;
    return true;
}

static bool parse_shape(const char **text, NpyHeader *header) {
    if (!skip(text, "("))
        return false;
    for (header->rank = 0; !skip(text, ")"); header->rank++) {
        if (!g_ascii_isdigit(**text))
            return false;
        char *end = NULL;
        int64_t dim = g_ascii_strtoll(*text, &end, 10);
        if (header->rank < DP_MAX_RANK)
            header->dims[header->rank] = dim;
        *text = end;
        skip(text, "L"); /* as Python 2 wrote it */
        if (!skip(text, ",") && **text != ')')
            return false;
    }
    return true;
}

/* Returns NULL, or what is wrong with the dictionary. */
static const char *parse_header(const char *text, NpyHeader *header) {
    static const char MALFORMED[] = "its header is malformed";
    bool has_descr = false;
    bool has_order = false;
    bool has_shape = false;
    if (!skip(&text, "{"))
        return MALFORMED;
    while (!skip(&text, "}")) {
        char key[16];
        if (!parse_string(&text, key, sizeof key) || !skip(&text, ":"))
            return MALFORMED;
        bool parsed = false;
        if (g_str_equal(key, "descr")) {
            if (skip(&text, "["))
                return "it holds records, not numbers";
            parsed = has_descr = parse_string(&text, header->descr, sizeof header->descr);
        } else if (g_str_equal(key, "fortran_order")) {
            header->fortran_order = skip(&text, "True");
            parsed = has_order = header->fortran_order || skip(&text, "False");
        } else if (g_str_equal(key, "shape")) {
            parsed = has_shape = parse_shape(&text, header);
        }
        if (!parsed || (!skip(&text, ",") && *text != '}'))
            return MALFORMED;
    }
    return has_descr && has_order && has_shape ? NULL : MALFORMED;
}

/* NumPy itself stops at 10,000. */
enum { MAX_HEADER_BYTES = 1 << 20 };

/* A file is read once, in order, and no further than it has been found to make sense. */
typedef struct {
    const char *path;
    int descriptor;
    size_t left; /* at most: only a regular file's length is known */
    int cause;   /* the errno of a failure to read it, or 0 */
    DpDiagnostics *diagnostics;
    struct stat status; /* when it was opened */
} NpyFile;

/* Returns how many of the bytes there were. */
static size_t take(NpyFile *file, void *to, size_t size) {
    ssize_t got = file_read_up_to(file->descriptor, to, size);
    if (got < 0) {
        file->cause = errno;
        return 0;
    }
    file->left -= MIN(file->left, (size_t)got);
    return (size_t)got;
}

static bool is_unwritten(const NpyFile *file) {
    return file_check_unwritten(file->descriptor, &file->status, file->path, file->diagnostics);
}

/* What seems wrong with a file that changed, or could not be read, is not the reason. */
G_GNUC_PRINTF(2, 3) static DpDiagnostic *refuse(const NpyFile *file, const char *format, ...) {
    if (!is_unwritten(file))
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *flaw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return diagnostics_error(file->diagnostics, file->cause ? "file-error" : "bad-npy",
                             "cannot read %s: %s", file->path,
                             file->cause ? g_strerror(file->cause) : flaw);
}

/* Returns NULL, or what is wrong. */
static const char *read_header(NpyFile *file, NpyHeader *header) {
    static const char TRUNCATED[] = "it is truncated within its header";
    char start[LENGTH_OFFSET] = "";
    size_t size = take(file, start, sizeof start);
    if (memcmp(start, "PK", 2) == 0)
        return "it is a ZIP archive, as .npz and .pt files are: save one array with numpy.save()";
    if (memcmp(start, NPY_MAGIC, MAGIC_SIZE) != 0)
        return "it is not a .npy file";
    if (size < sizeof start)
        return TRUNCATED;
    char version = start[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return "its format version is not 1, 2 or 3";
    uint32_t length = 0;
    size_t width = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    if (take(file, &length, width) < width || length > file->left)
        return TRUNCATED;
    if (length > MAX_HEADER_BYTES)
        return "its header is longer than 1 MiB";
    g_autofree char *dictionary = g_try_malloc0((size_t)length + 1);
    if (!dictionary)
        return "its header does not fit in memory";
    return take(file, dictionary, length) < length ? TRUNCATED : parse_header(dictionary, header);
}

/* "<f4" without its byte order. */
static const char *type_code(const char *descr) {
    return descr + MIN(strspn(descr, "<>|="), 1);
}

static bool find_dtype(const char *code, DpDType *dtype) {
    for (unsigned i = 0; i < DTYPE_COUNT; i++) {
        *dtype = (DpDType)i;
        if (g_str_equal(code, TYPE_CODES[i]))
            return true;
    }
    return false;
}

static void refuse_dtype(const NpyFile *file, const char *descr) {
    const char *meaning = *type_code(descr) == 'O' ? " (Python objects)" : "";
    g_autofree char *printable = g_strescape(descr, NULL);
    DpDiagnostic *error =
        refuse(file, "its element type `%s`%s is not supported", printable, meaning);
    diagnostic_set_help(
        error, "convert it to bool, an integer type, float16, float32 or float64 with astype()");
}

/* In Fortran order the first axis varies fastest. */
static void copy_transposed(Tensor *tensor, const char *elements) {
    size_t step = dp_dtype_size(tensor->dtype);
    size_t strides[DP_MAX_RANK] = {step};
    for (uint32_t axis = 1; axis < tensor->rank; axis++)
        strides[axis] = strides[axis - 1] * (size_t)tensor->dims[axis - 1];
    int64_t index[DP_MAX_RANK] = {0};
    size_t from = 0;
    for (size_t to = 0; to < tensor->size; to += step) {
        memcpy((char *)tensor_data(tensor) + to, elements + from, step);
        for (uint32_t axis = tensor->rank; axis-- > 0;) {
            from += strides[axis];
            if (++index[axis] < tensor->dims[axis])
                break;
            from -= strides[axis] * (size_t)index[axis];
            index[axis] = 0;
        }
    }
}

static void swap_bytes(Tensor *tensor) {
    size_t step = dp_dtype_size(tensor->dtype);
    char *data = tensor_data(tensor);
    for (size_t start = 0; start < tensor->size; start += step) {
        for (size_t low = start, high = start + step - 1; low < high; low++, high--) {
            char byte = data[low];
            data[low] = data[high];
            data[high] = byte;
        }
    }
}

static void refuse_truncated(const NpyFile *file, size_t found, size_t size) {
    refuse(file, "it is truncated, with %zu of its %zu bytes of elements", found, size);
}

/* Room for the elements that the header promises, or NULL. */
static Tensor *allocate_for(const NpyFile *file, const NpyHeader *header) {
    DpDType dtype = DP_BOOL;
    size_t size = 0;
    if (!find_dtype(type_code(header->descr), &dtype))
        refuse_dtype(file, header->descr);
    else if (header->rank > DP_MAX_RANK)
        refuse(file, "it has %zu dimensions, and the limit is %d", header->rank, DP_MAX_RANK);
    else if (!tensor_byte_count(dtype, header->rank, header->dims, &size))
        refuse(file, "its shape is too large");
    else if (size > file->left)
        refuse_truncated(file, file->left, size);
    else
        return tensor_allocate(NULL, dtype, header->rank, header->dims, file->diagnostics);
    return NULL;
}

/* Takes over `stored`, whose elements are as the file has them. */
static Tensor *put_in_order(Tensor *stored, const NpyHeader *header, DpDiagnostics *diagnostics) {
    if (header->descr[0] == '>')
        swap_bytes(stored);
    if (!header->fortran_order)
        return stored;
    Tensor *tensor = tensor_allocate(NULL, stored->dtype, stored->rank, stored->dims, diagnostics);
    if (tensor)
        copy_transposed(tensor, tensor_data(stored));
    tensor_release(stored);
    return tensor;
}

static Tensor *read_tensor(NpyFile *file) {
    NpyHeader header = {0};
    const char *flaw = read_header(file, &header);
    if (flaw) {
        refuse(file, "%s", flaw);
        return NULL;
    }
    Tensor *stored = allocate_for(file, &header);
    if (!stored)
        return NULL;
    size_t found = take(file, tensor_data(stored), stored->size);
    if (found < stored->size)
        refuse_truncated(file, found, stored->size);
    else if (is_unwritten(file))
        return put_in_order(stored, &header, file->diagnostics);
    tensor_release(stored);
    return NULL;
}

DpTensor *dp_tensor_load_npy(const char *path, DpDiagnostics *diagnostics) {
    NpyFile file = {path, open(path, O_RDONLY | O_CLOEXEC), SIZE_MAX, .diagnostics = diagnostics};
    if (file.descriptor < 0) {
        file.cause = errno;
        refuse(&file, "it cannot be opened");
        return NULL;
    }
    if (fstat(file.descriptor, &file.status) == 0 && S_ISREG(file.status.st_mode))
        file.left = (size_t)file.status.st_size;
    Tensor *tensor = read_tensor(&file);
    close(file.descriptor);
    return tensor_handle(tensor, processor_name(NULL));
}

static GString *write_dictionary(const Tensor *tensor) {
    size_t step = dp_dtype_size(tensor->dtype);
    GString *out = g_string_new(NULL);
    g_string_append_printf(out, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                           step == 1 ? '|' : '<', TYPE_CODES[tensor->dtype]);
    size_t shape_start = out->len;
    size_t spare = 0;
    for (uint32_t axis = 0; axis < tensor->rank; axis++) {
        g_string_append_printf(out, "%s%" PRId64, axis ? ", " : "", tensor->dims[axis]);
        if (axis == 0)
            spare = GROWTH_DIGITS - (out->len - shape_start);
    }
    g_string_append(out, tensor->rank == 1 ? ",), }" : "), }");
    size_t unpadded = LENGTH_OFFSET + sizeof(uint16_t) + out->len + spare + 1;
    g_string_append_printf(out, "%*s\n", (int)(spare + DATA_ALIGNMENT - unpadded % DATA_ALIGNMENT),
                           "");
    return out;
}

bool dp_tensor_save_npy(const DpTensor *tensor, const char *path, DpDiagnostics *diagnostics) {
    const void *elements = dp_tensor_data(tensor);
    if (!elements) {
        DpDiagnostic *error = diagnostics_error(diagnostics, "wrong-device",
                                                "cannot write %s: the tensor is on %s, not on cpu",
                                                path, tensor->device.text);
        diagnostic_set_help(error,
                            "move it with dp_tensor_to(tensor, runtime, \"cpu\", diagnostics)");
        return false;
    }
    g_autoptr(GString) dictionary = write_dictionary(tensor->value);
    uint16_t length = (uint16_t)dictionary->len;
    g_auto(Draft) draft = draft_begin(path);
    draft_write(&draft, NPY_MAGIC "\1\0", LENGTH_OFFSET);
    draft_write(&draft, &length, sizeof length);
    draft_write(&draft, dictionary->str, length);
    draft_write(&draft, elements, tensor->value->size);
    return draft_finish(&draft, diagnostics);
}
