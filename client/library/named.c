/* qenc_run, by name. */
#include "qenc.h"

static qenc_status run_for_one(qenc_client *client, qenc_op op, const qenc_operand *first,
                               const qenc_operand *second, const qenc_options *options,
                               qenc_tensor **result, qenc_error *error) {
    const qenc_operand none = {0};
    const qenc_operand operands[] = {first ? *first : none, second ? *second : none};
    qenc_tensor *results[QENC_MAX_RESULTS];
    const qenc_status status =
        qenc_run(client, op, operands, second ? 2 : 1, options, results, error);
    *result = results[0];
    return status;
}

#define UNARY(function, op)                                                                        \
    qenc_status function(qenc_client *client, const qenc_operand *first,                           \
                         const qenc_options *options, qenc_tensor **result, qenc_error *error) {   \
        return run_for_one(client, op, first, NULL, options, result, error);                       \
    }

#define BINARY(function, op)                                                                       \
    qenc_status function(qenc_client *client, const qenc_operand *first,                           \
                         const qenc_operand *second, const qenc_options *options,                  \
                         qenc_tensor **result, qenc_error *error) {                                \
        return run_for_one(client, op, first, second, options, result, error);                     \
    }

BINARY(qenc_encode, QENC_OP_ENCODE)
UNARY(qenc_inv_norm, QENC_OP_INV_NORM)
UNARY(qenc_cast, QENC_OP_CAST)
UNARY(qenc_put, QENC_OP_PUT)
BINARY(qenc_kernel_matrix, QENC_OP_KERNEL)
BINARY(qenc_encode_grad, QENC_OP_ENCODE_GRAD)
UNARY(qenc_probabilities, QENC_OP_PROBABILITIES)
UNARY(qenc_expectations, QENC_OP_EXPECTATIONS)
UNARY(qenc_index_reduce, QENC_OP_INDEX_REDUCE)
BINARY(qenc_hamming, QENC_OP_HAMMING)

qenc_status qenc_qr(qenc_client *client, const qenc_operand *a, const qenc_options *options,
                    qenc_tensor *results[QENC_MAX_RESULTS], qenc_error *error) {
    return qenc_run(client, QENC_OP_QR, a, 1, options, results, error);
}
