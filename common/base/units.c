#include "common/base/units.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/span.h"

/* Far from overflow when added to a time, and exact as a double. */
#define LARGEST_VALUE 0x1p53

struct unit {
    uint64_t factor;
    const char *spellings[5]; /* the first is used for output */
};

static const struct unit byte_units[] = {
    {1, {"B", ""}},
    {UINT64_C(1) << 10, {"KiB", "K", "KB", "Ki"}},
    {UINT64_C(1) << 20, {"MiB", "M", "MB", "Mi"}},
    {UINT64_C(1) << 30, {"GiB", "G", "GB", "Gi"}},
    {UINT64_C(1) << 40, {"TiB", "T", "TB", "Ti"}},
    {0},
};

static const struct unit time_units[] = {
    {1, {"ms"}},         {KC_SECOND_MS, {"s", "sec", ""}}, {KC_MINUTE_MS, {"min", "m"}},
    {KC_HOUR_MS, {"h"}}, {24 * KC_HOUR_MS, {"d"}},         {0},
};

static const struct unit no_units[] = {{1, {""}}, {0}};

/* Not strtod(), which follows the locale and also takes signs, exponents and "nan". */
static bool take_quantity(uint64_t *out, const char **rest, const struct unit *units)
{
    const char *text = *rest;
    static const char digits[] = "0123456789";
    size_t whole = strspn(text, digits);
    size_t fraction =
        text[whole] == '.' && units != no_units ? strspn(text + whole + 1, digits) : 0;
    const char *end = text + whole + (fraction > 0 ? fraction + 1 : 0);
    if (whole == 0 || end - text > 20)
        return false;

    double number = 0, divisor = 1;
    for (const char *at = text; at < end; at++)
        if (*at != '.')
            number = 10 * number + (*at - '0');
    while (fraction-- > 0)
        divisor *= 10;

    end += strspn(end, " ");
    struct kc_span name = KC_SPAN(end, strcspn(end, " 0123456789"));
    for (const struct unit *unit = units; unit->factor; unit++) {
        double value = number * (double)unit->factor / divisor;
        for (const char *const *spelling = unit->spellings; *spelling; spelling++) {
            if (strlen(*spelling) == name.size && strncasecmp(end, *spelling, name.size) == 0 &&
                value < LARGEST_VALUE) {
                *rest = end + name.size;
                *out = (uint64_t)value;
                return true;
            }
        }
    }
    return false;
}

static bool parse_quantity(uint64_t *out, const char *text, const struct unit *units)
{
    uint64_t value;
    if (!take_quantity(&value, &text, units) || *text)
        return false;
    *out = value;
    return true;
}

/* As "1h30m". Every part needs its unit, since "1h30" could mean minutes or seconds. */
static bool parse_sum(uint64_t *out, const char *text, const struct unit *units)
{
    uint64_t sum = 0, part;
    do {
        if (!take_quantity(&part, &text, units) || !isalpha((unsigned char)text[-1]) ||
            (double)(sum += part) >= LARGEST_VALUE)
            return false;
    } while (*(text += strspn(text, " ")));
    *out = sum;
    return true;
}

int kc_parse_bytes(uint64_t *out, const char *text)
{
    return parse_quantity(out, text, byte_units)
               ? 0
               : kc_fail(KC_EINVAL, "'%s' is not a size such as 512M or 10G", text);
}

int kc_parse_ms(uint64_t *out, const char *text)
{
    return parse_quantity(out, text, time_units) || parse_sum(out, text, time_units)
               ? 0
               : kc_fail(KC_EINVAL, "'%s' is not a time such as 30s, 10m or 48h", text);
}

int kc_parse_count(uint64_t *out, const char *text)
{
    return parse_quantity(out, text, no_units)
               ? 0
               : kc_fail(KC_EINVAL, "'%s' is not a whole number", text);
}

static struct kc_quantity format_quantity(uint64_t value, const struct unit *unit)
{
    while (unit[1].factor && value >= unit[1].factor)
        unit++;
    struct kc_quantity quantity;
    snprintf(quantity.text, sizeof(quantity.text), "%.*f %s", value % unit->factor ? 1 : 0,
             (double)value / (double)unit->factor, unit->spellings[0]);
    return quantity;
}

struct kc_quantity kc_format_bytes(uint64_t bytes)
{
    return format_quantity(bytes, byte_units);
}

struct kc_quantity kc_format_ms(uint64_t ms)
{
    return format_quantity(ms, time_units);
}
