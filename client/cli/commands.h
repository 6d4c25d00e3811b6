/* What the commands run. */
#ifndef QENC_CLI_COMMANDS_H
#define QENC_CLI_COMMANDS_H

#include "arguments.h"

qenc_status run_operation(const arguments *args, qenc_client *client, qenc_error *error);
qenc_status run_info(const arguments *args, qenc_client *client, qenc_error *error);
qenc_status run_datasets_list(const arguments *args, qenc_client *client, qenc_error *error);
qenc_status run_datasets_put(const arguments *args, qenc_client *client, qenc_error *error);
qenc_status run_datasets_delete(const arguments *args, qenc_client *client, qenc_error *error);
qenc_status run_bench(const arguments *args, qenc_client *client, qenc_error *error);

#endif
