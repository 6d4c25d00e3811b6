/* Keys are ordered as their values are, so any comparison with a threshold is a range of keys.
 * Finding that range here, exactly, leaves the kernels no mixed-type arithmetic. */
#include "key_rule.h"

#include "element.h"

#include <float.h>

/* NOLINTNEXTLINE(misc-redundant-expression): it differs between processors. */
_Static_assert(LDBL_MANT_DIG >= 64, "long double must hold every 64-bit integer");

enum { ARGMAX, ARGMIN, ARGABSMAX, ARGABSMIN, FIRST, LAST };
static const char *const reductions[] = {"argmax",    "argmin", "argabsmax",
                                         "argabsmin", "first",  "last"};

enum { LESS, LESS_EQUAL, GREATER, GREATER_EQUAL, EQUAL, NOT_EQUAL };
static const char *const comparisons[] = {"<", "<=", ">", ">=", "==", "!="};

typedef __int128 wide_key; /* has room for one past either end */

static uint64_t highest_bit(qenc_dtype dtype) {
    return UINT64_C(1) << (8 * qenc_dtype_bytes(dtype) - 1);
}

static long double key_value(const qenc_key_rule *rule, qenc_dtype dtype, wide_key key) {
    if (qenc_dtype_is_integer(dtype)) {
        return (long double)(key - rule->sign);
    }
    const wide_key offset = key - highest_bit(dtype);
    const uint64_t bits = (uint64_t)(offset < 0 ? -offset : offset);
    const double magnitude = qenc_element_load(&bits, dtype, 0);
    return offset < 0 ? -magnitude : magnitude;
}

/* The first key in [begin, end) whose value is above `threshold`, or equal if `inclusive`. */
static wide_key first_key_above(const qenc_key_rule *rule, qenc_dtype dtype, wide_key begin,
                                wide_key end, long double threshold, bool inclusive) {
    while (begin < end) {
        const wide_key middle = (begin + end) / 2;
        const long double value = key_value(rule, dtype, middle);
        if (value > threshold || (inclusive && value == threshold)) {
            end = middle;
        } else {
            begin = middle + 1;
        }
    }
    return begin;
}

static double round_to_half(double value) {
    if (fabs(value) >= 65520) {
        return copysign(INFINITY, value);
    }
    const double spacing = exp2(fmax(logb(value), -14) - 10);
    return rint(value / spacing) * spacing;
}

/* As in NumPy 2, a float takes the precision of float data, so that float32 0.1 equals 0.1. */
static long double threshold_value(const qenc_scalar *threshold, qenc_dtype dtype) {
    if (threshold->dtype != QENC_FLOAT64) {
        return threshold->dtype == QENC_INT64 ? (long double)threshold->as.i
                                              : (long double)threshold->as.u;
    }
    return dtype == QENC_FLOAT16   ? round_to_half(threshold->as.f)
           : dtype == QENC_FLOAT32 ? (float)threshold->as.f
                                   : threshold->as.f;
}

static void set_range(qenc_key_rule *rule, qenc_dtype dtype, int comparison,
                      long double threshold) {
    const wide_key middle = highest_bit(dtype);
    wide_key begin = rule->infinity ? middle - rule->infinity : 0;
    wide_key end = rule->infinity ? middle + rule->infinity + 1 : 2 * middle;
    const wide_key equal = first_key_above(rule, dtype, begin, end, threshold, true);
    const wide_key above = first_key_above(rule, dtype, begin, end, threshold, false);
    const wide_key begins[] = {begin, begin, above, equal, equal, equal};
    const wide_key ends[] = {equal, above, end, end, above, above};
    begin = begins[comparison];
    end = ends[comparison];
    const bool empty = begin == end || isnan(threshold);
    rule->low = empty ? 1 : (uint64_t)begin;
    rule->high = empty ? 0 : (uint64_t)(end - 1);
    rule->flip = comparison == NOT_EQUAL ? UINT64_MAX : 0;
}

static qenc_status set_condition(qenc_key_rule *rule, qenc_dtype dtype, const qenc_options *options,
                                 qenc_error *error) {
    int comparison = 0;
    const qenc_status status =
        qenc_choice_parse("the condition's comparison", options->comparison, comparisons,
                          QENC_COUNT(comparisons), &comparison, error);
    if (status != QENC_OK) {
        return status;
    }
    const qenc_dtype given = options->threshold.dtype;
    if (given != QENC_INT64 && given != QENC_UINT64 && given != QENC_FLOAT64) {
        return qenc_invalid(error,
                            "the condition's threshold is %s; it must be int64, uint64 or float64",
                            given ? qenc_dtype_name(given) : "missing");
    }
    rule->kind = QENC_KEY_MATCH;
    set_range(rule, dtype, comparison, threshold_value(&options->threshold, dtype));
    return QENC_OK;
}

qenc_status qenc_key_rule_init(qenc_key_rule *rule, qenc_dtype dtype, const qenc_options *options,
                               qenc_error *error) {
    int op = 0;
    const qenc_status status = qenc_choice_parse("reduction", options->reduction, reductions,
                                                 QENC_COUNT(reductions), &op, error);
    if (status != QENC_OK) {
        return status;
    }
    const bool absolute = op == ARGABSMAX || op == ARGABSMIN;
    if (qenc_dtype_is_complex(dtype) && !absolute) {
        return qenc_invalid(error,
                            "x is %s, and complex numbers have no order for %s; use argabsmax or "
                            "argabsmin",
                            qenc_dtype_name(dtype), reductions[op]);
    }
    const bool is_unsigned = dtype >= QENC_UINT8 && dtype <= QENC_UINT64;
    *rule = (qenc_key_rule){
        .kind = absolute && !is_unsigned ? QENC_KEY_MAGNITUDE : QENC_KEY_ORDER,
        .last = op == LAST,
        .sign = qenc_dtype_is_integer(dtype) && !is_unsigned ? highest_bit(dtype) : 0,
        .infinity = dtype == QENC_FLOAT16   ? 0x7c00
                    : dtype == QENC_FLOAT32 ? 0x7f800000
                    : dtype == QENC_FLOAT64 ? UINT64_C(0x7ff) << 52
                                            : 0,
        .flip = op == ARGMIN || op == ARGABSMIN ? UINT64_MAX : 0,
    };
    if (op == FIRST || op == LAST) {
        return set_condition(rule, dtype, options, error);
    }
    if (options->comparison) {
        return qenc_invalid(error, "%s takes no condition; only first and last do", reductions[op]);
    }
    return QENC_OK;
}
