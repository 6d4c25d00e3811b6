/* Changes one field of an unpacked request, at any depth, to a value that is likely to matter. */
#ifndef QENC_MUTATE_MESSAGE_H
#define QENC_MUTATE_MESSAGE_H

#include "status.h"

#include <protobuf-c/protobuf-c.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static uint64_t mutate_number(uint64_t old, unsigned *seed) {
    const uint64_t small = (uint64_t)rand_r(seed) % 15;
    switch (rand_r(seed) % 8) {
    case 0:
        return (UINT64_C(1) << rand_r(seed) % 64) + small % 3 - 1;
    case 1:
        return (UINT64_C(1) << small) + (uint64_t)rand_r(seed) % 3 - 1;
    case 2:
        return -small;
    case 3:
        return old + small - 7;
    case 4:
        return ((small % 4 + 1) << 20) + small % 4; /* the first tensors' ids */
    case 5:
        return small;
    default:
        return small % 5;
    }
}

static void mutate_text(char **text, unsigned *seed) {
    /* clang-format off */
    static const char *const words[] = {
        "", "", "amplitude", "basis", "angle", "phase", "iqp-z", "iqp", "qiskit-z", "qiskit-zz",
        "pennylane-angle", "pennylane-iqp", "little", "big", "full", "linear", "circular", "X", "Y",
        "Z", "argmax", "argmin", "argabsmax", "argabsmin", "first", "last", "<", "<=", ">", ">=",
        "==", "!=", "reduced", "complete", "raw", "\xff\n%s"};
    /* clang-format on */
    if (*text != protobuf_c_empty_string) {
        free(*text);
    }
    *text = strdup(words[(size_t)rand_r(seed) % QENC_COUNT(words)]);
}

/* Every repeated field of a request is of 64-bit integers. */
static void mutate_list(uint64_t **items, size_t *count, unsigned *seed) {
    if (*count == 0 || rand_r(seed) % 6 == 0) {
        *items = realloc(*items, (*count + 1) * sizeof **items);
        (*items)[(*count)++] = mutate_number(1, seed);
    } else if (rand_r(seed) % 6 == 0) {
        --*count;
    } else {
        uint64_t *item = *items + (size_t)rand_r(seed) % *count;
        *item = mutate_number(*item, seed);
    }
}

/* Of a oneof that holds messages, only the member that is set; the seeds have every method. */
static const ProtobufCFieldDescriptor *choose_field(const ProtobufCMessage *message,
                                                    unsigned *seed) {
    const ProtobufCMessageDescriptor *type = message->descriptor;
    const ProtobufCFieldDescriptor *field = &type->fields[(unsigned)rand_r(seed) % type->n_fields];
    if (field->type != PROTOBUF_C_TYPE_MESSAGE || !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)) {
        return field;
    }
    const uint32_t chosen = *(const uint32_t *)((const char *)message + field->quantifier_offset);
    return chosen ? protobuf_c_message_descriptor_get_field(type, chosen) : field;
}

static void mutate_message(ProtobufCMessage *message, unsigned *seed) {
    if (message->descriptor->n_fields == 0) {
        return;
    }
    const ProtobufCFieldDescriptor *field = choose_field(message, seed);
    void *value = (char *)message + field->offset;
    void *quantifier = (char *)message + field->quantifier_offset;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
        *(uint32_t *)quantifier = field->id;
    }
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        mutate_list(value, quantifier, seed);
    } else if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        ProtobufCMessage **inner = value;
        if (!*inner) {
            *inner = protobuf_c_message_unpack(field->descriptor, NULL, 0, (const uint8_t *)"");
        }
        mutate_message(*inner, seed);
    } else if (field->type == PROTOBUF_C_TYPE_STRING) {
        mutate_text(value, seed);
    } else if (field->type == PROTOBUF_C_TYPE_BOOL) {
        *(protobuf_c_boolean *)value ^= 1;
    } else if (field->type == PROTOBUF_C_TYPE_ENUM || field->type == PROTOBUF_C_TYPE_UINT32) {
        *(uint32_t *)value = (uint32_t)mutate_number(*(uint32_t *)value, seed);
    } else {
        *(uint64_t *)value = mutate_number(*(uint64_t *)value, seed);
    }
}

#endif
