#include "runtime/format/ptx.h"

#include <string.h>

static const char END_OF_HEADER[] = ".address_size 64\n";
static const char START_OF_PART[] = "\n// devplan: part\n";
static const char START_OF_VARIANT[] = "\n/* devplan: variant\n";
static const char END_OF_VARIANT[] = "*/\n";

void ptx_append_part(GString *whole, const char *module) {
    const char *body = strstr(module, END_OF_HEADER);
    body = body ? body + strlen(END_OF_HEADER) : module;
    if (!whole->len)
        g_string_append_len(whole, module, body - module);
    g_string_append(g_string_append(whole, START_OF_PART), body);
}

void ptx_append_variant(GString *whole, const char *module) {
    g_string_append_printf(whole, "%s%s%s", START_OF_VARIANT, module, END_OF_VARIANT);
}

char **ptx_split(const char *whole) {
    g_auto(GStrv) pieces = g_strsplit(whole, START_OF_PART, -1);
    unsigned count = g_strv_length(pieces);
    char **modules = g_new0(char *, (size_t)count + 2);
    if (count < 2)
        modules[0] = g_strdup(whole);
    for (unsigned i = 1; i < count; i++)
        modules[i - 1] = g_strconcat(pieces[0], pieces[i], NULL);
    return modules;
}

/* Reads "6.0" and "60" alike as 60. */
static unsigned number_after(const char *module, const char *directive) {
    enum { MOST_DIGITS = 4 };
    const char *found = strstr(module, directive);
    const char *text = found ? found + strlen(directive) : "";
    unsigned number = 0;
    for (size_t i = 0; i < MIN(strspn(text, "0123456789."), MOST_DIGITS); i++)
        if (text[i] != '.')
            number = number * 10 + (unsigned)g_ascii_digit_value(text[i]);
    return number;
}

PtxTarget ptx_target(const char *module) {
    unsigned capability = number_after(module, ".target sm_");
    g_autofree char *exact = g_strdup_printf(".target sm_%ua", capability);
    const char *line = strstr(module, ".target sm_");
    return (PtxTarget){number_after(module, ".version "), capability,
                       line && g_str_has_prefix(line, exact)};
}

/* Code for an exact target may declare more than 48 KiB of shared memory, which a driver refuses
 * before CUDA 13. */
static bool runs_on(PtxTarget target, PtxTarget card) {
    enum { VERSION_OF_CUDA_13 = 90 };
    return target.version <= card.version &&
           (target.is_exact
                ? target.capability == card.capability && card.version >= VERSION_OF_CUDA_13
                : target.capability <= card.capability);
}

GString *ptx_for_card(const char *part, PtxTarget card) {
    g_auto(GStrv) pieces = g_strsplit(part, START_OF_VARIANT, -1);
    for (unsigned i = g_strv_length(pieces); i-- > 1;) {
        const char *end = strstr(pieces[i], END_OF_VARIANT);
        if (end && runs_on(ptx_target(pieces[i]), card))
            return g_string_new_len(pieces[i], end - pieces[i]);
    }
    return g_string_new(pieces[0]);
}

/* g_string_replace() would move the rest of the text for each. */
static void replace_all(GString *module, const char *old, const char *new) {
    g_auto(GStrv) pieces = g_strsplit(module->str, old, -1);
    g_autofree char *joined = g_strjoinv(new, pieces);
    g_string_assign(module, joined);
}

static void restate(GString *module, const char *directive, const char *value) {
    const char *old = strstr(module->str, directive) + strlen(directive);
    gssize position = old - module->str;
    g_string_insert(g_string_erase(module, position, (gssize)strspn(old, "0123456789.")), position,
                    value);
}

bool ptx_enable_overlap(GString *module, PtxTarget card) {
    static const PtxTarget NEEDED = {.version = 80, .capability = 90};
    PtxTarget stated = ptx_target(module->str);
    if (!stated.version || !stated.capability || !runs_on(NEEDED, card) ||
        !strstr(module->str, PTX_LATENT))
        return false;
    replace_all(module, PTX_LATENT, "");
    if (stated.version < NEEDED.version)
        restate(module, ".version ", "8.0");
    if (stated.capability < NEEDED.capability)
        restate(module, ".target sm_", "90");
    /* An input is read-only just from the wait on, and ptxas could move such a load above it. */
    replace_all(module, "ld.global.nc.", "ld.global.");
    return true;
}
