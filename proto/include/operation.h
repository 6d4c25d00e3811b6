/* Between qenc_options and the request message of any operation. Nothing is copied: each side
 * borrows the other's strings and arrays. */
#ifndef QENC_OPERATION_H
#define QENC_OPERATION_H

#include "frame.h"

/* An operation's method number is its qenc_op plus this. */
#define QENC_OPERATION_BASE 32

/* The request and the parts that it points to, so it must not be moved once built. */
typedef struct qenc_operation_message {
    qenc_any_message request;
    Qenc__V1__Output output;
    Qenc__V1__Operand operands[QENC_MAX_OPERANDS];
    Qenc__V1__FeatureMap map;
    Qenc__V1__Count qubits, reps;
    Qenc__V1__Pairs pairs;
    Qenc__V1__Axes axes;
    Qenc__V1__Condition condition;
} qenc_operation_message;

/* Leaves the operands and the output's placement for the caller to fill in. Fails on an option or
 * an operand that the operation lacks. */
qenc_status qenc_operation_build(qenc_operation_message *message, qenc_op op, int operand_count,
                                 const qenc_options *options, qenc_error *error);

/* Operands that are missing are NULL; the output never is. */
qenc_status qenc_operation_read(const ProtobufCMessage *request, qenc_options *options,
                                const Qenc__V1__Operand *operands[QENC_MAX_OPERANDS],
                                const Qenc__V1__Output **output, qenc_error *error);

/* Where result `index` of a reply is stored, or NULL if that reply has no such result. */
Qenc__V1__Tensor **qenc_reply_result(const ProtobufCMessage *reply, int index);

#endif
