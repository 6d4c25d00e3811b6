/* The qenc command. It exits with 0, with 2 for a malformed command line, or with 1. */
#include "commands.h"

#include <signal.h>
#include <stdio.h>

enum {
    FILES = GROUP_INPUT | GROUP_OUTPUT,
    MAP = FILES | GROUP_DTYPE | GROUP_ENCODING | GROUP_QUBITS | GROUP_ORDER
};

const command commands[] = {
    {"encode", "INPUT -e ENCODING", 1, 1, MAP, run_operation, QENC_OP_ENCODE,
     "Encode each row as a quantum state"},
    {"kernel", "X [Y] -e ENCODING", 1, 2, MAP | GROUP_KERNEL, run_operation, QENC_OP_KERNEL,
     "Compute the fidelity between each pair of encoded rows"},
    {"encode-grad", "X GRAD -e ENCODING", 2, 2, MAP, run_operation, QENC_OP_ENCODE_GRAD,
     "Carry a gradient back from the states to their features"},
    {"probabilities", "STATES", 1, 1, FILES | GROUP_DTYPE, run_operation, QENC_OP_PROBABILITIES,
     "Square the magnitude of each amplitude"},
    {"expectations", "STATES", 1, 1, FILES | GROUP_DTYPE | GROUP_ORDER, run_operation,
     QENC_OP_EXPECTATIONS, "Give <X>, <Y> and <Z> of each qubit"},
    {"inv-norm", "INPUT", 1, 1, FILES | GROUP_DTYPE, run_operation, QENC_OP_INV_NORM,
     "Give 1 / L2 norm of each row"},
    {"cast", "INPUT --dtype D", 1, 1, FILES | GROUP_DTYPE, run_operation, QENC_OP_CAST,
     "Convert between complex64 and complex128"},
    {"index-reduce", "INPUT --op OP", 1, 1, FILES | GROUP_AXES | GROUP_REDUCTION, run_operation,
     QENC_OP_INDEX_REDUCE, "Find where the largest, smallest, first or last value is"},
    {"hamming", "A B", 2, 2, FILES | GROUP_AXES, run_operation, QENC_OP_HAMMING,
     "Count the bits that differ between integer arrays"},
    {"qr", "INPUT", 1, 1, FILES | GROUP_QR, run_operation, QENC_OP_QR,
     "Factor a matrix, or a batch of them, as Q R"},
    {"datasets list", "", 0, 0, GROUP_JSON, run_datasets_list, 0,
     "List your data sets in the daemon"},
    {"datasets put", "NAME INPUT", 2, 2, GROUP_INPUT, run_datasets_put, QENC_OP_PUT,
     "Keep a data set in the daemon for your jobs"},
    {"datasets delete", "NAME", 1, 1, 0, run_datasets_delete, 0, "Delete a data set"},
    {"info", "", 0, 0, GROUP_JSON, run_info, 0, "Show the daemon's state, and who holds what"},
    {"bench", "", 0, 0, GROUP_JSON | GROUP_QUBITS | GROUP_BENCH, run_bench, 0,
     "Measure the daemon's latency and throughput"},
    {0}};

static qenc_status run(const arguments *args, qenc_error *error) {
    qenc_status status = QENC_OK;
    if (args->help) {
        print_help(args->command);
    } else if (args->version) {
        printf("qenc %s\n", qenc_version());
    } else if (args->man_page) {
        print_man_page();
    } else {
        qenc_client *client = NULL;
        status = qenc_client_open(args->url, &args->client, &client, error);
        if (status == QENC_OK) {
            status = args->command->run(args, client, error);
            qenc_client_close(client);
        }
    }
    if (status == QENC_OK && (fflush(stdout) != 0 || ferror(stdout))) {
        return qenc_fail(error, QENC_INTERNAL, "standard output: cannot write it: %m");
    }
    return status;
}

int main(int argc, char **argv) {
    signal(SIGXFSZ, SIG_IGN); /* a file size limit becomes a write error, which is cleaned up */
    arguments args;
    qenc_error error = {0};
    const int code = arguments_parse(&args, argc, argv, &error) != QENC_OK ? 2
                     : run(&args, &error) != QENC_OK                       ? 1
                                                                           : 0;
    if (code != 0) {
        fprintf(stderr, "qenc: %s\n", error.message);
    }
    arguments_free(&args);
    return code;
}
