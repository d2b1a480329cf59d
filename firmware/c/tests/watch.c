// A board whose host never speaks. It restores the saved model in the file that its first argument names, at the Unix
// time of its second, and prints its reading as the load falls and then rises.

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plimsoll.h"

static Plimsoll *controller;

static PlimsollReading step(void) {
    PlimsollPins pins;
    PlimsollReading reading;
    plimsoll_tick(controller, 300000, PLIMSOLL_POWER_ON, &pins);
    while (plimsoll_work(controller) == PLIMSOLL_MORE_WORK) {}
    assert(plimsoll_reading(controller, &reading) == PLIMSOLL_OK);
    printf("state %d source %d risk %a load %g\n", reading.state, reading.source, reading.risk, reading.load);
    return reading;
}

static PlimsollReading steps_at(float percent) {
    PlimsollReading reading;
    for (int count = 0; count < 12; count++) {
        assert(plimsoll_measure(controller, percent) == PLIMSOLL_OK);
        reading = step();
    }
    return reading;
}

int main(int count, char **arguments) {
    static uint8_t stored[PLIMSOLL_MAX_SAVED], saved[PLIMSOLL_MAX_SAVED];
    assert(count == 3);
    size_t stored_length = fread(stored, 1, sizeof stored, fopen(arguments[1], "rb")), length;
    uint32_t now = (uint32_t)atol(arguments[2]);

    printf("room for VMs: %s\n", plimsoll_size(1) > 0 ? "yes" : "no");
    size_t size = plimsoll_size(1) > 0 ? PLIMSOLL_BASE_BYTES : PLIMSOLL_SMALL_BYTES;
    assert(plimsoll_init(malloc(size), size, 0, &controller) == PLIMSOLL_OK);
    assert(plimsoll_save_watch(controller, saved, sizeof saved, &length) == PLIMSOLL_OK && length == 0);
    assert(plimsoll_restore_watch(controller, stored, stored_length, 0) == PLIMSOLL_EARLY);
    assert(plimsoll_restore_watch(controller, stored, stored_length, UINT32_MAX) == PLIMSOLL_EXPIRED);
    assert(plimsoll_restore_watch(controller, stored, stored_length - 1, now) == PLIMSOLL_INVALID);
    assert(plimsoll_restore_watch(controller, NULL, 0, now) == PLIMSOLL_NULL && plimsoll_watch_expires(controller) == 0);
    assert(plimsoll_restore_watch(controller, stored, stored_length, now) == PLIMSOLL_OK);
    assert(plimsoll_watch_expires(controller) == now + 1988 * 300);
    assert(plimsoll_save_watch(controller, saved, sizeof saved - 1, &length) == PLIMSOLL_TOO_SMALL);
    assert(plimsoll_save_watch(controller, saved, sizeof saved, &length) == PLIMSOLL_OK);
    assert(plimsoll_restore_watch(controller, saved, length, now) == PLIMSOLL_OK);

    PlimsollReading calm = steps_at(10), full = steps_at(100);
    assert(calm.source == PLIMSOLL_SOURCE_BOARD && calm.risk < full.risk && full.state == PLIMSOLL_STATE_ALERT);
    assert(plimsoll_measure(controller, NAN) == PLIMSOLL_INVALID && plimsoll_measure(NULL, 1) == PLIMSOLL_NULL);
    PlimsollReading unmeasured = step();
    assert(unmeasured.source == PLIMSOLL_SOURCE_NONE && isnan(unmeasured.risk));
    return 0;
}
