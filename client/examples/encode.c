/* Encodes two rows as quantum states and prints them.
 *
 *     cc encode.c $(pkg-config --cflags --libs qenc) -o encode && ./encode [URL] */
#include <qenc.h>

#include <stdio.h>

int main(int argc, char **argv) {
    float features[2][3] = {{1, 2, 2}, {2, 3, 6}};
    int64_t shape[] = {2, 3};
    const DLTensor x = {.data = features,
                        .device = {kDLCPU, 0},
                        .ndim = 2,
                        .dtype = qenc_dtype_to_dlpack(QENC_FLOAT32),
                        .shape = shape};
    const qenc_options options = {
        .size = sizeof options, .encoding = "amplitude", .placement = QENC_PLACE_HOST};

    qenc_error error;
    qenc_client *client = NULL;
    qenc_tensor *states = NULL;
    DLTensor view;
    const bool encoded =
        qenc_client_open(argc > 1 ? argv[1] : NULL, NULL, &client, &error) == QENC_OK &&
        qenc_encode(client, &(qenc_operand){.data = &x}, NULL, &options, &states, &error) ==
            QENC_OK &&
        qenc_tensor_map(states, &view, &error) == QENC_OK;
    if (encoded) {
        const float (*amplitude)[2] = view.data;
        for (int64_t row = 0; row < view.shape[0]; row++) {
            for (int64_t i = 0; i < view.shape[1]; i++, amplitude++) {
                printf("%s%.4f%+.4fi", i ? " " : "", (*amplitude)[0], (*amplitude)[1]);
            }
            printf("\n");
        }
    } else {
        fprintf(stderr, "%s: %s\n", qenc_status_name(error.status), error.message);
    }
    qenc_tensor_release(states);
    qenc_client_close(client);
    return encoded ? 0 : 1;
}
