// A controller on standard input and output, which speaks the protocol that its argument names. With `sealed`
// that is frames, under a key of 32 bytes of 7.
// At the end of its input it prints its reading, and again after 15 minutes of silence.

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plimsoll.h"

static void show(const Plimsoll *controller) {
    PlimsollReading r;
    assert(plimsoll_reading(controller, &r) == PLIMSOLL_OK);
    assert((r.expected_load > 0) == (r.load > 0));
    fprintf(stderr, "state %d risk %.5f limit %.2f age %u load %.2f\n", r.state, r.risk, r.limit, r.age_seconds, r.load);
}

int main(int count, char **arguments) {
    static PlimsollStream stream;
    Plimsoll *controller;
    assert(count == 2 && plimsoll_init(malloc(plimsoll_size(256)), plimsoll_size(256), 256, &controller) == PLIMSOLL_OK);
    if (strcmp(arguments[1], "ipmi") == 0)
        assert(plimsoll_stream_init_ipmi(&stream, 32473, 1, 20) == PLIMSOLL_OK);
    else if (strcmp(arguments[1], "mctp") == 0)
        assert(plimsoll_stream_init_mctp(&stream, 32473, NULL) == PLIMSOLL_OK);
    else
        assert(plimsoll_stream_init_frames(&stream) == PLIMSOLL_OK);

    static PlimsollGate gate;
    uint8_t key[32], seed[16];
    memset(key, 7, sizeof key);
    assert(fread(seed, sizeof seed, 1, fopen("/dev/urandom", "rb")) == 1);
    assert(plimsoll_gate_init(&gate, key, NULL) == PLIMSOLL_NULL && plimsoll_gate_init(&gate, key, seed) == PLIMSOLL_OK);

    for (int byte; (byte = getchar()) != EOF;) {
        if (strcmp(arguments[1], "sealed") == 0)
            assert(plimsoll_gate_push(&gate, &stream, controller, (uint8_t)byte) >= 0);
        else
            assert(plimsoll_stream_push(&stream, controller, (uint8_t)byte) >= 0);
        uint8_t fifo[16];
        size_t length;
        while (plimsoll_stream_pull(&stream, fifo, sizeof fifo, &length) == PLIMSOLL_OK && length > 0)
            fwrite(fifo, 1, length, stdout);
        fflush(stdout);
        plimsoll_work(controller);
    }
    PlimsollPins pins;
    show(controller);
    plimsoll_tick(controller, 900000, PLIMSOLL_POWER_ON, &pins);
    show(controller);
    return 0;
}
