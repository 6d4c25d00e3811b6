/* Reads the command line. Options may come before or after the command and its operands. */
#include "arguments.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#define MAX_OPTIONS 64
/* getopt gives back an option's letter, or without one this plus its place in the table. */
#define FIRST_CODE 256

static int code_of(const flag *o) {
    return o->letter ? o->letter : FIRST_CODE + (int)(o - flags);
}

static qenc_status read_options(arguments *args, int argc, char **argv, bool *given,
                                qenc_error *error) {
    struct option longs[MAX_OPTIONS + 1] = {0};
    char letters[2 * MAX_OPTIONS + 2] = ":", *next = letters + 1;
    for (const flag *o = flags; o->name; o++) {
        longs[o - flags] = (struct option){o->name, o->value != NULL, NULL, code_of(o)};
        if (o->letter) {
            *next++ = o->letter;
            next = stpcpy(next, o->value ? ":" : "");
        }
    }
    for (int code; (code = getopt_long(argc, argv, letters, longs, NULL)) != -1;) {
        const flag *o = flags;
        while (o->name && code_of(o) != (code == ':' || code == '?' ? optopt : code)) {
            o++;
        }
        if (!o->name) {
            const char letter[] = {'-', (char)optopt, '\0'};
            return qenc_invalid(error, "%.64s is not an option; see qenc --help",
                                optopt ? letter : argv[optind - 1]);
        }
        if (code != code_of(o)) {
            return qenc_invalid(error, "--%s %s value", o->name, o->value ? "needs a" : "takes no");
        }
        given[o - flags] = true;
        if (o->set(args, o, optarg, error) != QENC_OK) {
            return QENC_INVALID_ARGUMENT;
        }
    }
    args->operands = argv + optind;
    args->operand_count = argc - optind;
    return QENC_OK;
}

/* Takes the command's words off the operands. The first word alone means the first match. */
static void find_command(arguments *args) {
    for (const command *c = commands; c->name && args->operand_count > 0; c++) {
        const size_t length = strcspn(c->name, " ");
        const int words = c->name[length] && args->operand_count > 1 ? 2 : 1;
        if (strlen(args->operands[0]) == length &&
            strncmp(args->operands[0], c->name, length) == 0 &&
            (words == 1 || strcmp(args->operands[1], c->name + length + 1) == 0)) {
            args->command = c;
            args->operands += words;
            args->operand_count -= words;
            return;
        }
    }
}

static qenc_status check_usage(const arguments *args, const bool *given, qenc_error *error) {
    const command *c = args->command;
    if (!c && args->operand_count == 0) {
        return qenc_invalid(error, "a command is missing; see qenc --help");
    }
    if (!c) {
        const bool two = args->operand_count > 1 && strcmp(args->operands[0], "datasets") == 0;
        return qenc_invalid(error, "\"%.64s%s%.64s\" is not a command; see qenc --help",
                            args->operands[0], two ? " " : "", two ? args->operands[1] : "");
    }
    for (const flag *o = flags; o->name; o++) {
        if (given[o - flags] && !(o->group & (c->groups | GROUP_GENERAL))) {
            return qenc_invalid(error, "--%s is not an option of %s; see qenc %s --help", o->name,
                                c->name, c->name);
        }
    }
    if (args->operand_count < c->min_operands || args->operand_count > c->max_operands) {
        return qenc_invalid(error, "too %s operands; usage: qenc %s %s",
                            args->operand_count < c->min_operands ? "few" : "many", c->name,
                            c->usage);
    }
    if (args->output_count > 0 && args->output_count != (c->op == QENC_OP_QR ? 2 : 1)) {
        return qenc_invalid(error, "%s gives %s", c->name,
                            c->op == QENC_OP_QR ? "two results: pass -o Q.npy -o R.npy"
                                                : "one result: pass -o once");
    }
    if (args->output_count == 2 && strcmp(args->outputs[0], args->outputs[1]) == 0) {
        return qenc_invalid(error, "both results would go to %.200s", args->outputs[0]);
    }
    if (args->operand_count == 2 && !strcmp(args->operands[0], "-") &&
        !strcmp(args->operands[1], "-")) {
        return qenc_invalid(error, "only one input can be standard input");
    }
    return QENC_OK;
}

qenc_status arguments_parse(arguments *args, int argc, char **argv, qenc_error *error) {
    *args = (arguments){.client.size = sizeof args->client,
                        .options.size = sizeof args->options,
                        .bench_rows = 64,
                        .bench_ms = 750};
    bool given[MAX_OPTIONS] = {0};
    const qenc_status status = read_options(args, argc, argv, given, error);
    if (status != QENC_OK) {
        return status;
    }
    args->read.columns = args->columns.items;
    args->read.column_count = args->columns.count;
    args->read.exclude = args->exclude.items;
    args->read.exclude_count = args->exclude.count;
    find_command(args);
    return args->help || args->version || args->man_page ? QENC_OK
                                                         : check_usage(args, given, error);
}

void arguments_free(arguments *args) {
    free((void *)args->columns.items);
    free((void *)args->exclude.items);
    free((void *)args->options.pairs);
    free((void *)args->options.axes);
}
