/* The tables of commands and options, which drive parsing, --help and the man page. */
#ifndef QENC_CLI_ARGUMENTS_H
#define QENC_CLI_ARGUMENTS_H

#include "qenc.h"
#include "reader.h"

/* Options come in groups, and a command takes whole groups. */
enum {
    GROUP_GENERAL = 1 << 0,
    GROUP_INPUT = 1 << 1,
    GROUP_OUTPUT = 1 << 2,
    GROUP_DTYPE = 1 << 3,
    GROUP_ENCODING = 1 << 4,
    GROUP_QUBITS = 1 << 5,
    GROUP_ORDER = 1 << 6,
    GROUP_KERNEL = 1 << 7,
    GROUP_AXES = 1 << 8,
    GROUP_REDUCTION = 1 << 9,
    GROUP_QR = 1 << 10,
    GROUP_JSON = 1 << 11,
    GROUP_BENCH = 1 << 12
};

typedef struct arguments arguments;
typedef struct flag flag;

typedef struct command {
    const char *name; /* one word or two */
    const char *usage;
    int min_operands, max_operands;
    unsigned groups;
    qenc_status (*run)(const arguments *args, qenc_client *client, qenc_error *error);
    qenc_op op;
    const char *help;
} command;

struct flag {
    const char *name;
    char letter;
    const char *value; /* NULL for a switch */
    unsigned group;
    qenc_status (*set)(arguments *args, const flag *self, char *text, qenc_error *error);
    size_t offset; /* in arguments, for setters that several options share */
    const char *help;
};

typedef struct text_list {
    const char **items;
    size_t count;
} text_list;

/* Text points into argv. */
struct arguments {
    const command *command; /* may be NULL with help, version or man_page */
    char **operands;
    int operand_count;

    const char *url;
    qenc_client_options client;
    qenc_options options;
    qenc_read_options read;
    text_list columns, exclude;
    const char *outputs[QENC_MAX_RESULTS];
    int output_count;
    int64_t bench_rows;
    uint32_t bench_ms;
    bool json, help, version, man_page;
};

/* Each ends with an entry that has no name. */
extern const command commands[];
extern const flag flags[];

/* Call arguments_free afterwards, even on failure. */
qenc_status arguments_parse(arguments *args, int argc, char **argv, qenc_error *error);
void arguments_free(arguments *args);

void print_help(const command *only);
void print_man_page(void);

#endif
