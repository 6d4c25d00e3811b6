/* index_reduce and hamming, against loops over single elements in long double. */
#include "element.h"
#include "harness.h"

#define AXES(...)                                                                                  \
    .axes = (const int64_t[]){__VA_ARGS__}, .axis_count = QENC_COUNT(((int64_t[]){__VA_ARGS__}))
#define CONDITION(name, sign, type, member, value)                                                 \
    .reduction = name, .comparison = sign, .threshold = {type, {.member = value}}

static const char *const reductions[] = {"argabsmax", "argabsmin", "argmax",
                                         "argmin",    "first",     "last"};
static const char *const comparisons[] = {"<", "<=", ">", ">=", "==", "!="};

/* A shape, and which of its axes to reduce. */
typedef struct problem {
    int ndim;
    int64_t shape[QENC_MAX_DIMS];
    uint32_t mask;
    bool packed;
} problem;

/* On both sides of a pack, a batch of packs, a block, a piece and a tile. */
static const problem edges[] = {
    {1, {1}, 1, true},        {1, {63}, 1, true},         {1, {2049}, 1, true},
    {1, {70001}, 1, true},    {2, {9, 64}, 2, true},      {2, {5, 1024}, 2, true},
    {2, {7, 1001}, 2, true},  {2, {3, 9000}, 2, true},    {2, {1100, 3}, 2, true},
    {2, {9, 1030}, 1, true},  {2, {700, 40}, 1, true},    {2, {3000, 3}, 1, true},
    {2, {17000, 2}, 2, true}, {3, {30, 4, 130}, 5, true}, {3, {5, 300, 33}, 2, true}};

static problem random_problem(void) {
    static const int64_t sizes[] = {1, 1, 2, 2, 3, 5, 8, 17, 33, 64, 100, 300, 1025};
    problem p = {.ndim = (int)random_below(random_below(4) ? 4 : QENC_MAX_DIMS + 1),
                 .packed = random_below(4) == 0};
    int64_t room = 6000;
    for (int axis = 0; axis < p.ndim; axis++) {
        const int64_t size = sizes[random_below(p.ndim > 4 ? 6 : QENC_COUNT(sizes))];
        p.shape[axis] = size <= room ? size : 1;
        room /= p.shape[axis];
    }
    p.mask = (uint32_t)random_below(1 << p.ndim);
    return p;
}

/* Few distinct values make ties; raw bits make NaNs, subnormals and the ends of each range. */
static void fill(const qenc_view *flat) {
    static const double specials[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0};
    const int64_t count = flat->shape[0];
    const int64_t style = random_below(3);
    if (style == 0 && !qenc_dtype_is_complex(flat->dtype)) {
        for (uint64_t i = 0; i < qenc_view_bytes(flat); i++) {
            ((uint8_t *)flat->data)[i] = (uint8_t)random_bits();
        }
        return;
    }
    const int limit = style == 1 ? 3 : 100;
    const int low = flat->dtype >= QENC_UINT8 && flat->dtype <= QENC_UINT64 ? 0 : -limit;
    const int octaves = style != 0 ? 0 : flat->dtype == QENC_COMPLEX64 ? 120 : 1016;
    for (int64_t i = 0; i < count; i++) {
        const double scale = ldexp(1, (int)random_below(2 * octaves + 1) - octaves);
        const double re = floor(random_between(low, limit));
        tensor_set(flat, i,
                   __builtin_complex(re * scale, floor(random_between(low, limit)) * scale));
    }
    for (int64_t i = random_below(6); i > 2 && !qenc_dtype_is_integer(flat->dtype); i--) {
        tensor_set(flat, random_below(count),
                   __builtin_complex(specials[random_below(5)], specials[random_below(5)]));
    }
}

/* Unless the problem is packed, axes come in any order, with gaps, backwards or repeated. */
static qenc_view random_operand(qenc_dtype dtype, const problem *p) {
    qenc_view view = {.dtype = dtype, .ndim = p->ndim};
    const int rotation = p->packed ? 0 : (int)random_below(2 * p->ndim + 1);
    int64_t extent = 1;
    int64_t origin = 0;
    for (int i = p->ndim - 1; i >= 0; i--) {
        const int axis = (i + (rotation < p->ndim ? rotation : 0)) % p->ndim;
        const int64_t twist = p->packed ? -1 : random_below(8);
        const int64_t stride = twist == 0 ? 0 : twist == 1 ? extent + 1 : extent;
        view.shape[axis] = p->shape[axis];
        view.strides[axis] = twist > 5 ? -stride : stride;
        origin += twist > 5 ? stride * (p->shape[axis] - 1) : 0;
        extent += stride * (p->shape[axis] - 1);
    }
    const qenc_view flat = tensor_zeros(dtype, 1, &extent);
    fill(&flat);
    view.data = qenc_view_rows(&flat, origin, 1).data;
    return view;
}

/* Splits a row-major index into one among the kept axes and one among the reduced. */
static void split_index(const problem *p, int64_t index, int64_t parts[2]) {
    int64_t units[2] = {1, 1};
    parts[0] = parts[1] = 0;
    for (int axis = p->ndim - 1; axis >= 0; axis--) {
        const unsigned reduced = p->mask >> axis & 1;
        parts[reduced] += index % p->shape[axis] * units[reduced];
        units[reduced] *= p->shape[axis];
        index /= p->shape[axis];
    }
}

static const int64_t *run(qenc_op op, const qenc_view *operands, const problem *p,
                          qenc_options options, int64_t *outputs) {
    int64_t axes[QENC_MAX_DIMS];
    int64_t expected = 1;
    for (int axis = p->ndim - 1; axis >= 0; axis--) {
        if (p->mask >> axis & 1) {
            axes[options.axis_count++] = axis - (random_below(2) ? p->ndim : 0);
        } else {
            expected *= p->shape[axis];
        }
    }
    options.axes = axes;
    const manner how = {.misaligned = random_below(2),
                        .slice_rows = random_below(4) ? 0 : p->shape[0] / 2,
                        .budget_bytes = random_below(8) ? 0 : 1024};
    const outcome o = harness_ok(op, operands, op == QENC_OP_HAMMING ? 2 : 1, &options, &how);
    *outputs = qenc_view_elements(&o.results[0]);
    if (*outputs != expected || o.results[0].dtype != QENC_INT64) {
        cr_assert_fail("the result has shape %s", qenc_view_shape_text(&o.results[0]).text);
    }
    return o.results[0].data;
}

static bool holds(long double x, int comparison, long double threshold) {
    const bool truth[] = {(x < threshold),  (x <= threshold), (x > threshold),
                          (x >= threshold), (x == threshold), (x != threshold)};
    return truth[comparison];
}

/* Higher is better, and NaN best. */
static long double score(qenc_exact z, int op) {
    const long double re = creall(z);
    const long double im = cimagl(z);
    const long double value = op > 1 ? re : isinf(re) || isinf(im) ? INFINITY : re * re + im * im;
    return op % 2 ? -value : value;
}

static void check_index_reduce(qenc_dtype dtype, int op, const problem *p) {
    const qenc_view x = random_operand(dtype, p);
    const int64_t elements = qenc_view_elements(&x);
    const int comparison = (int)random_below(6);
    const long double threshold = creall(qenc_reference_element(&x, random_below(elements)));
    qenc_options options = {.size = sizeof options, .reduction = reductions[op]};
    if (op >= 4) {
        options.comparison = comparisons[comparison];
        options.threshold =
            !qenc_dtype_is_integer(dtype) ? (qenc_scalar){QENC_FLOAT64, {.f = (double)threshold}}
            : threshold < 0               ? (qenc_scalar){QENC_INT64, {.i = (int64_t)threshold}}
                                          : (qenc_scalar){QENC_UINT64, {.u = (uint64_t)threshold}};
    }
    int64_t outputs = 0;
    const int64_t *found = run(QENC_OP_INDEX_REDUCE, &x, p, options, &outputs);

    int64_t *wanted = memset(tensors_allocate(outputs * 8), 0xff, outputs * 8);
    long double *best = tensors_allocate(outputs * sizeof *best);
    for (int64_t i = 0; i < elements; i++) {
        int64_t at[2];
        split_index(p, i, at);
        const qenc_exact z = qenc_reference_element(&x, i);
        const long double value = score(z, op);
        const bool unset = wanted[at[0]] < 0;
        if (op >= 4 ? holds(creall(z), comparison, threshold) && (unset || op == 5)
                    : unset || (!isnan(best[at[0]]) && !(value <= best[at[0]]))) {
            wanted[at[0]] = at[1];
            best[at[0]] = value;
        }
    }
    if (memcmp(found, wanted, outputs * 8) != 0) {
        cr_assert_fail("%s (%s) of %s %s, axes %#x", reductions[op], comparisons[comparison],
                       qenc_dtype_name(dtype), qenc_view_shape_text(&x).text, p->mask);
    }
    tensors_free();
}

static int reduction_count(qenc_dtype dtype) {
    return qenc_dtype_is_complex(dtype) ? 2 : 6;
}

KERNEL_TEST(index_reduce, every_dtype_at_every_edge) {
    for (qenc_dtype dtype = QENC_INT8; dtype <= QENC_COMPLEX128; dtype++) {
        for (size_t i = 0; i < QENC_COUNT(edges); i++) {
            check_index_reduce(dtype, (int)((dtype + i) % reduction_count(dtype)), &edges[i]);
        }
    }
}

KERNEL_TEST(index_reduce, random_layouts) {
    for (int i = 0; i < (harness_small() ? 300 : 3000); i++) {
        const qenc_dtype dtype = (qenc_dtype)(QENC_INT8 + i % QENC_COMPLEX128);
        const problem p = random_problem();
        check_index_reduce(dtype, (int)random_below(reduction_count(dtype)), &p);
    }
}

static int64_t only(qenc_op op, const qenc_view *operands, const qenc_options *options) {
    const outcome o = harness_ok(op, operands, op == QENC_OP_HAMMING ? 2 : 1, options, NULL);
    cr_assert_eq(qenc_view_elements(&o.results[0]), 1);
    return *(const int64_t *)o.results[0].data;
}

#define INDEX(x, ...) only(QENC_OP_INDEX_REDUCE, &(x), OPTIONS(__VA_ARGS__))

KERNEL_TEST(index_reduce, ties_and_nans_across_pieces) {
    const int64_t count = 3000001;
    const qenc_view x = tensor_zeros(QENC_FLOAT32, 1, &count);
    cr_assert_eq(INDEX(x, .reduction = "argmax"), 0);
    cr_assert_eq(INDEX(x, CONDITION("last", "==", QENC_FLOAT64, f, -0.0)), count - 1);
    for (int64_t i = 1000003; i < count; i += 500000) {
        tensor_set(&x, i, 2);
    }
    cr_assert_eq(INDEX(x, .reduction = "argmax"), 1000003);
    cr_assert_eq(INDEX(x, CONDITION("last", ">", QENC_INT64, i, 1)), 2500003);
    cr_assert_eq(INDEX(x, CONDITION("first", ">", QENC_INT64, i, 2)), -1);
    tensor_set(&x, 2000000, -NAN);
    tensor_set(&x, 2900000, NAN);
    for (int op = 0; op < 4; op++) {
        cr_assert_eq(INDEX(x, .reduction = reductions[op]), 2000000);
    }
}

KERNEL_TEST(index_reduce, thresholds_are_exact) {
    const qenc_view big = MATRIX(QENC_INT64, 1, 3, 0x1p53L, 0x1p53L + 1, -0x1p63L);
    cr_assert_eq(INDEX(big, CONDITION("first", ">", QENC_FLOAT64, f, 0x1p53)), 1);
    cr_assert_eq(INDEX(big, CONDITION("last", "==", QENC_INT64, i, INT64_C(1) << 53)), 0);
    cr_assert_eq(INDEX(big, CONDITION("last", "<", QENC_UINT64, u, UINT64_MAX)), 2);
    cr_assert_eq(INDEX(big, .reduction = "argabsmax"), 2);
    const qenc_view bytes = MATRIX(QENC_UINT8, 1, 3, 0, 1, 255);
    cr_assert_eq(INDEX(bytes, CONDITION("first", ">=", QENC_FLOAT64, f, 0.5)), 1);
    cr_assert_eq(INDEX(bytes, CONDITION("first", "==", QENC_INT64, i, -1)), -1);
    cr_assert_eq(INDEX(bytes, CONDITION("first", ">=", QENC_INT64, i, 256)), -1);
    cr_assert_eq(INDEX(bytes, CONDITION("last", "!=", QENC_FLOAT64, f, NAN)), 2);
    cr_assert_eq(INDEX(bytes, CONDITION("last", ">=", QENC_FLOAT64, f, NAN)), -1);
    const qenc_view floats = MATRIX(QENC_FLOAT32, 1, 3, NAN, 0.1F, INFINITY);
    cr_assert_eq(INDEX(floats, CONDITION("first", "==", QENC_FLOAT64, f, 0.1)), 1);
    cr_assert_eq(INDEX(floats, CONDITION("first", ">", QENC_FLOAT64, f, 0.1)), 2);
    cr_assert_eq(INDEX(floats, CONDITION("first", "!=", QENC_FLOAT64, f, 0.1)), 0);
    const qenc_view halves = MATRIX(QENC_FLOAT16, 1, 3, 0, 0x1p-24, 0x1.998p-4);
    cr_assert_eq(INDEX(halves, CONDITION("first", "==", QENC_FLOAT64, f, 0.1)), 2);
    cr_assert_eq(INDEX(halves, CONDITION("first", "==", QENC_FLOAT64, f, 5e-8)), 1);
}

KERNEL_TEST(index_reduce, magnitudes_keep_their_order_at_both_ends) {
    const qenc_view single = MATRIX(QENC_COMPLEX64, 1, 4, 3e38 + 2e38 * I, 3e38 + 3e38 * I,
                                    0x1p-149 + 0x1p-149 * I, 0x1p-149);
    const qenc_view twice = MATRIX(QENC_COMPLEX128, 1, 4, 1.7e308 + 1.6e308 * I,
                                   1.7e308 + 1.7e308 * I, 0x1p-1074 + 0x1p-1074 * I, 0x1p-1074);
    const qenc_view close = MATRIX(QENC_COMPLEX128, 1, 2, 1.5, (1.5 + 0x1p-52) * I);
    cr_assert_eq(INDEX(single, .reduction = "argabsmax"), 1);
    cr_assert_eq(INDEX(single, .reduction = "argabsmin"), 3);
    cr_assert_eq(INDEX(twice, .reduction = "argabsmax"), 1);
    cr_assert_eq(INDEX(twice, .reduction = "argabsmin"), 3);
    cr_assert_eq(INDEX(close, .reduction = "argabsmax"), 1);
}

static void check_hamming(qenc_dtype dtype, const problem *p, bool broadcasts) {
    qenc_view sent[2];
    qenc_view expanded[2];
    problem parts[2] = {*p, *p};
    for (int axis = 0; broadcasts && axis < p->ndim; axis++) {
        const int64_t shrinks = random_below(4);
        if (shrinks < 2) {
            parts[shrinks].shape[axis] = 1;
        }
    }
    for (int i = 0; i < 2; i++) {
        sent[i] = expanded[i] = random_operand(dtype, &parts[i]);
        for (int axis = 0; axis < p->ndim; axis++) {
            expanded[i].strides[axis] *= sent[i].shape[axis] > 1;
            expanded[i].shape[axis] = p->shape[axis];
        }
    }
    while (sent[1].ndim > 0 && sent[1].shape[0] == 1) {
        sent[1].ndim--;
        memmove(sent[1].shape, sent[1].shape + 1, sent[1].ndim * sizeof(int64_t));
        memmove(sent[1].strides, sent[1].strides + 1, sent[1].ndim * sizeof(int64_t));
    }
    int64_t outputs = 0;
    const int64_t *found = run(QENC_OP_HAMMING, sent, p, *OPTIONS(), &outputs);

    int64_t *wanted = tensors_allocate(outputs * 8);
    const int64_t bytes = (int64_t)qenc_dtype_bytes(dtype);
    uint8_t *packed[2];
    for (int i = 0; i < 2; i++) {
        qenc_view_pack(&expanded[i], packed[i] = tensors_allocate(qenc_view_bytes(&expanded[i])));
    }
    for (int64_t i = 0; i < qenc_view_elements(&expanded[0]); i++) {
        int64_t at[2];
        split_index(p, i, at);
        for (int64_t byte = i * bytes; byte < (i + 1) * bytes; byte++) {
            wanted[at[0]] += __builtin_popcount(packed[0][byte] ^ packed[1][byte]);
        }
    }
    if (memcmp(found, wanted, outputs * 8) != 0) {
        cr_assert_fail("%s %s against %s, axes %#x", qenc_dtype_name(dtype),
                       qenc_view_shape_text(&sent[0]).text, qenc_view_shape_text(&sent[1]).text,
                       p->mask);
    }
    tensors_free();
}

KERNEL_TEST(hamming, every_width_at_every_edge) {
    for (qenc_dtype dtype = QENC_INT8; dtype <= QENC_INT64; dtype++) {
        for (size_t i = 0; i < QENC_COUNT(edges); i++) {
            check_hamming(dtype, &edges[i], false);
        }
    }
}

KERNEL_TEST(hamming, random_layouts_and_broadcasts) {
    for (int i = 0; i < (harness_small() ? 150 : 1500); i++) {
        const problem p = random_problem();
        check_hamming((qenc_dtype)(QENC_INT8 + i % QENC_UINT64), &p, random_below(2));
    }
}

KERNEL_TEST(hamming, counts_at_the_dtypes_width) {
    const qenc_view pair[] = {MATRIX(QENC_INT8, 1, 1, -1), MATRIX(QENC_INT8, 1, 1, 0)};
    cr_assert_eq(only(QENC_OP_HAMMING, pair, OPTIONS()), 8);
}

/* Row i is a window on one array, from element i on: many elements in little memory. */
KERNEL_TEST(reductions, long_work_comes_in_steps) {
    const int64_t width = 1 << 16;
    const int64_t rows = harness_backend()->is_gpu ? 300000 : 5000;
    if (harness_small()) {
        cr_skip_test("too large");
    }
    const qenc_view line = tensor_zeros(QENC_UINT8, SHAPE(rows + width));
    tensor_set(&line, rows + width - 4, 7); /* the last three rows see it */
    const qenc_view x = {line.data, QENC_UINT8, 2, {rows, width}, {1, 1}};
    cr_assert_eq(INDEX(x, .reduction = "argmax"), (rows - 2) * width - 1);
    cr_assert_eq(INDEX(x, CONDITION("first", "==", QENC_INT64, i, 0)), 0);

    const qenc_view ones = tensor_zeros(QENC_UINT8, 1, &width);
    memset(ones.data, 0xff, width);
    const qenc_view pair[] = {{line.data, QENC_UINT8, 2, {rows, width}, {0, 1}}, ones};
    cr_assert_eq(only(QENC_OP_HAMMING, pair, OPTIONS()), rows * 8 * width);

    const outcome o =
        harness_ok(QENC_OP_INDEX_REDUCE, &x, 1, OPTIONS(.reduction = "argmax", AXES(1)), NULL);
    int64_t wrong = 0;
    for (int64_t row = 0; row < rows; row++) {
        const int64_t wanted = row < rows - 3 ? 0 : rows + width - 4 - row;
        wrong += ((const int64_t *)o.results[0].data)[row] != wanted;
    }
    cr_assert(wrong == 0 && o.needs.steps > 1);
}

Test(cuda_reductions, more_than_2_to_the_32_elements, .timeout = TEST_TIMEOUT_S,
     .fini = harness_close) {
    harness_open("cuda", &(qenc_backend_config){0});
    const int64_t count = (INT64_C(1) << 32) + 100003;
    if (harness_small() || harness_backend()->memory_bytes < 3 * (uint64_t)count) {
        cr_skip_test("too large");
    }
    const qenc_view x = tensor_zeros(QENC_INT8, 1, &count);
    tensor_set(&x, 5, 3);
    tensor_set(&x, count - 70000, 4);
    tensor_set(&x, count - 1, 4);
    cr_assert_eq(INDEX(x, .reduction = "argmax"), count - 70000);
    const qenc_view pair[] = {x, MATRIX(QENC_INT8, 1, 1, -1)};
    cr_assert_eq(only(QENC_OP_HAMMING, pair, OPTIONS()), 8 * count - 4);
}

KERNEL_TEST(reductions, no_axes_and_empty_results) {
    const qenc_view x = tensor_random(QENC_INT16, SHAPE(2, 3), -9, 9);
    const int64_t none = 0;
    outcome o = harness_ok(QENC_OP_INDEX_REDUCE, &x, 1,
                           OPTIONS(.reduction = "argmax", .axes = &none), NULL);
    const qenc_view zeros = tensor_zeros(QENC_INT64, SHAPE(2, 3));
    cr_assert(tensors_identical(&o.results[0], &zeros));
    const qenc_view empty[] = {tensor_zeros(QENC_INT16, SHAPE(0, 1, 3)), x};
    o = harness_ok(QENC_OP_HAMMING, empty, 2, OPTIONS(AXES(-1)), NULL);
    cr_assert(strcmp(qenc_view_shape_text(&o.results[0]).text, "[0, 2]") == 0);
}

#define INDEX_OUTCOME(x, ...) harness_run(QENC_OP_INDEX_REDUCE, &(x), 1, OPTIONS(__VA_ARGS__), NULL)
#define HAMMING_OUTCOME(a, b) harness_run(QENC_OP_HAMMING, (qenc_view[]){a, b}, 2, OPTIONS(), NULL)

Test(cpu_reductions, bad_requests_name_their_cause, .timeout = TEST_TIMEOUT_S,
     .fini = harness_close) {
    harness_open("cpu", &(qenc_backend_config){0});
    const qenc_view x = tensor_zeros(QENC_INT32, SHAPE(2, 3));
    const qenc_view empty = tensor_zeros(QENC_INT32, SHAPE(2, 0));
    const qenc_view floats = tensor_zeros(QENC_FLOAT32, SHAPE(2, 3));
    const qenc_view states = tensor_zeros(QENC_COMPLEX64, SHAPE(2, 3));
    assert_invalid(INDEX_OUTCOME(x, .reduction = "max"), "reduction is \"max\"");
    assert_invalid(INDEX_OUTCOME(empty, .reduction = "argmax"), "empty: axis 1");
    assert_invalid(INDEX_OUTCOME(x, .reduction = "argmax", AXES(1, -1)), "axis 1 is repeated");
    assert_invalid(INDEX_OUTCOME(x, .reduction = "argmax", AXES(2)), "axis 2 is out of range");
    assert_invalid(INDEX_OUTCOME(x, .reduction = "argmax", AXES(INT64_MIN)), "out of range");
    assert_invalid(INDEX_OUTCOME(x, .reduction = "argmax", .dtype = QENC_INT32), "gives int64");
    assert_invalid(INDEX_OUTCOME(states, .reduction = "argmax"), "x is complex64");
    assert_invalid(INDEX_OUTCOME(x, .reduction = "first"), "comparison is missing");
    assert_invalid(INDEX_OUTCOME(x, .reduction = "last", .comparison = "<"),
                   "threshold is missing");
    assert_invalid(INDEX_OUTCOME(x, CONDITION("argmin", "<", QENC_INT64, i, 0)), "no condition");
    assert_invalid(HAMMING_OUTCOME(floats, floats), "a is float32");
    assert_invalid(HAMMING_OUTCOME(x, tensor_zeros(QENC_UINT32, SHAPE(3))), "b is uint32");
    assert_invalid(HAMMING_OUTCOME(x, tensor_zeros(QENC_INT32, SHAPE(2))), "do not broadcast");
    assert_invalid(HAMMING_OUTCOME(empty, empty), "the reduction is empty");
    const qenc_view column = {x.data, QENC_INT32, 2, {INT64_C(1) << 40, 1}, {0, 0}};
    const qenc_view row = {x.data, QENC_INT32, 1, {INT64_C(1) << 40}, {0}};
    assert_invalid(HAMMING_OUTCOME(column, row), "a tensor holds at most");
}
