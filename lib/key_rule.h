/* Turns index_reduce's options into the rule that its kernels follow. */
#ifndef QENC_KEY_RULE_H
#define QENC_KEY_RULE_H

#include "plan_array.h"

qenc_status qenc_key_rule_init(qenc_key_rule *rule, qenc_dtype dtype, const qenc_options *options,
                               qenc_error *error);

#endif
