// Calls the library as a BMC with its own IPMI and MCTP stacks would, and then with bad arguments. Prints its version.

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "plimsoll.h"

#define HOLDS(buffer, ...) \
    assert(length == sizeof((uint8_t[]){__VA_ARGS__}) && memcmp(buffer, (uint8_t[]){__VA_ARGS__}, length) == 0)

static _Alignas(PLIMSOLL_ALIGNMENT) uint8_t memory[PLIMSOLL_BASE_BYTES + PLIMSOLL_BYTES_PER_VM];
static Plimsoll *controller;
static uint8_t out[PLIMSOLL_MCTP_MAX_MESSAGE];
static size_t length;

static void reset(void) { assert(plimsoll_init(memory, sizeof memory, 1, &controller) == PLIMSOLL_OK); }

static void ipmi(void) {
    static PlimsollIpmi ipmi;
    const uint8_t sensor = 0x42;
    assert(plimsoll_ipmi_init(&ipmi, 1 << 24, sensor) == PLIMSOLL_INVALID);
    assert(plimsoll_ipmi_init(NULL, 32473, sensor) == PLIMSOLL_NULL);
    assert(plimsoll_ipmi_init(&ipmi, 32473, sensor) == PLIMSOLL_OK);
    assert(plimsoll_ipmi_handle(&ipmi, controller, 0x04, 0x2d, &sensor, 1, out, 64, &length) == PLIMSOLL_OK);
    HOLDS(out, 0x00, 0x00, 0xe0, 0xc0);
    assert(plimsoll_ipmi_handle(&ipmi, controller, 0x0a, 0x22, NULL, 0, out, 64, &length) == PLIMSOLL_OK);
    HOLDS(out, 0x00, 0x01, 0x00);
    assert(plimsoll_ipmi_handle(&ipmi, controller, 0x04, 0x2d, NULL, 1, out, 64, &length) == PLIMSOLL_NULL);
    assert(plimsoll_ipmi_handle(&ipmi, controller, 0x04, 0x2d, out, 1, out, 64, &length) == PLIMSOLL_INVALID);
    assert(plimsoll_ipmi_handle(&ipmi, controller, 0x04, 0x2d, &sensor, 1, out, 15, &length) == PLIMSOLL_TOO_SMALL);
}

static void mctp(void) {
    static PlimsollMctp mctp;
    const uint8_t uuid[16] = {1, 2, 3, [15] = 16}, get_uuid[] = {0x01, 0x00, 0x08, 0xc9, 0x00, 0x81, 0x03};
    assert(plimsoll_mctp_init(&mctp, 32473, uuid) == PLIMSOLL_OK);
    assert(plimsoll_mctp_receive(&mctp, controller, get_uuid, sizeof get_uuid) == PLIMSOLL_OK);
    assert(plimsoll_mctp_next_packet(&mctp, out, PLIMSOLL_MCTP_MAX_PACKET - 1, &length) == PLIMSOLL_TOO_SMALL);
    assert(plimsoll_mctp_next_packet(&mctp, out, sizeof out, &length) == PLIMSOLL_OK);
    HOLDS(out, 0x01, 0x08, 0x00, 0xc1, 0x00, 0x01, 0x03, 0x00, 1, 2, 3, [23] = 16);
    assert(plimsoll_mctp_next_packet(&mctp, out, sizeof out, &length) == PLIMSOLL_OK && length == 0);

    const uint8_t read[] = {0x01, 0x81, 0x02, 0x11, 0x01, 0x00, 0x00};
    assert(plimsoll_mctp_handle(&mctp, controller, read, sizeof read, out, sizeof out, &length) == PLIMSOLL_OK);
    HOLDS(out, 0x01, 0x01, 0x02, 0x11, 0x00, 0x02, 0x02, 0, 0, 0, 0, 0, 0);
    assert(plimsoll_mctp_handle(&mctp, controller, read, 1, out, sizeof out, &length) == PLIMSOLL_OK && length == 0);
    assert(plimsoll_mctp_handle(&mctp, controller, read, 7, out, sizeof out - 1, &length) == PLIMSOLL_TOO_SMALL);
    assert(plimsoll_mctp_receive(&mctp, NULL, get_uuid, sizeof get_uuid) == PLIMSOLL_NULL);
}

static void wake(void) {
    const uint8_t hello[] = {1, 7, 0, 0, 0, 1, 0, 0, 0, 0}, in_ten_seconds[] = {1, 7, 0, 0, 0, 2, 0, 0, 0, 11, 1, 10};
    PlimsollPins pins;
    PlimsollWake saved;
    assert(plimsoll_save_wake(controller, &saved) == PLIMSOLL_OK && !saved.is_set);
    plimsoll_tick(controller, 0, PLIMSOLL_POWER_OFF, &pins);
    plimsoll_handle(controller, hello, sizeof hello, out, sizeof out, &length);
    plimsoll_handle(controller, in_ten_seconds, sizeof in_ten_seconds, out, sizeof out, &length);
    plimsoll_tick(controller, 3000, PLIMSOLL_POWER_OFF, &pins);
    assert(plimsoll_save_wake(controller, &saved) == PLIMSOLL_OK && saved.is_set && saved.host_slept && saved.seconds == 7);

    reset();
    assert(plimsoll_restore_wake(controller, saved) == PLIMSOLL_OK);
    assert(plimsoll_tick(controller, 6999, PLIMSOLL_POWER_OFF, &pins) == PLIMSOLL_OK && !pins.power_button);
    assert(plimsoll_tick(controller, 1000, PLIMSOLL_POWER_OFF, &pins) == PLIMSOLL_OK && pins.power_button);
    assert(plimsoll_save_wake(controller, NULL) == PLIMSOLL_NULL && plimsoll_restore_wake(NULL, saved) == PLIMSOLL_NULL);
}

static void bad_frames(void) {
    const uint8_t status[] = {PLIMSOLL_LINK_VERSION, 0, 0, 0, 0, 0, 0, 0, 0, 1};
    reset();
    assert(plimsoll_count_bad_frame(controller) == PLIMSOLL_OK && plimsoll_count_bad_frame(controller) == PLIMSOLL_OK);
    plimsoll_handle(controller, status, sizeof status, out, sizeof out, &length);
    // Six more counters and four timings follow, all zero.
    assert(out[length - 11] == 2);

    static PlimsollStream never_set_up;
    assert(plimsoll_stream_push(&never_set_up, controller, 0) == PLIMSOLL_INVALID);
    assert(plimsoll_stream_pull(NULL, out, sizeof out, &length) == PLIMSOLL_NULL);
}

int main(void) {
    reset();
    PlimsollReading reading;
    assert(plimsoll_reading(controller, NULL) == PLIMSOLL_NULL && plimsoll_reading(controller, &reading) == PLIMSOLL_OK);
    assert(reading.state == PLIMSOLL_STATE_NO_STEP && isnan(reading.risk) && reading.age_seconds == UINT32_MAX);
    ipmi();
    mctp();
    wake();
    bad_frames();
    puts(plimsoll_version());
    return 0;
}
