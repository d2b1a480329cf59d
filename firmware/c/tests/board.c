// A board for example.c that says Hello once. It then gives each function bad arguments.

#include <assert.h>
#include <string.h>

#include "plimsoll.h"

PlimsollStatus plimsoll_task(void);

#ifdef SMALL
#define CAPACITY 0
#else
#define CAPACITY 64
#endif

static const uint8_t hello[] = {0x01, 7, 0, 0, 0, 1, 0, 0, 0, 0};
static const uint8_t welcome[] = {0x81, 7, 0, 0, 0, 1, 0, 0, 0, 3, CAPACITY};
static int replies;

size_t board_receive(uint8_t *message, size_t size) {
    assert(size >= sizeof hello);
    memcpy(message, hello, sizeof hello);
    return sizeof hello;
}

void board_send(const uint8_t *message, size_t length) {
    assert(length == sizeof welcome && memcmp(message, welcome, length) == 0);
    replies++;
}

uint32_t board_milliseconds(void) { return 0; }
bool board_power_good(void) { return true; }
bool board_cpu_load(float *percent) { return (*percent = 50) > 0; }
uint32_t board_unix_seconds(void) { return 1767571200; }
size_t board_load(uint8_t *bytes, size_t size) { return memset(bytes, 0xff, size) ? size : 0; } // Erased flash.
void board_store(const uint8_t *bytes, size_t length) { assert(!bytes && !length); } // No model ever comes.
void board_set_pins(PlimsollPins pins) { assert(!pins.alert && !pins.valid && !pins.power_button); }
bool board_yield(bool idle) { return !idle; }

int main(void) {
    assert(plimsoll_task() == PLIMSOLL_OK && replies == 1);
    if (CAPACITY == 0)
        return 0;

    static _Alignas(PLIMSOLL_ALIGNMENT) uint8_t memory[PLIMSOLL_BASE_BYTES + PLIMSOLL_BYTES_PER_VM];
    Plimsoll *controller;
    assert(plimsoll_size(PLIMSOLL_MAX_VMS + 1) == 0 && plimsoll_size(SIZE_MAX) == 0);
    assert(plimsoll_init(NULL, sizeof memory, 1, &controller) == PLIMSOLL_NULL);
    assert(plimsoll_init(memory + 1, sizeof memory - 1, 1, &controller) == PLIMSOLL_MISALIGNED);
    assert(plimsoll_init(memory, plimsoll_size(1) - 1, 1, &controller) == PLIMSOLL_TOO_SMALL);
    assert(plimsoll_init(memory, sizeof memory, SIZE_MAX, &controller) == PLIMSOLL_INVALID);
    assert(plimsoll_init(memory, sizeof memory, 1, &controller) == PLIMSOLL_OK);

    uint8_t reply[PLIMSOLL_MAX_MESSAGE] = {0};
    size_t length;
    assert(plimsoll_handle(NULL, hello, sizeof hello, reply, sizeof reply, &length) == PLIMSOLL_NULL);
    assert(plimsoll_handle(controller, hello, sizeof hello, reply, sizeof reply - 1, &length) == PLIMSOLL_TOO_SMALL);
    assert(plimsoll_handle(controller, reply + 8, 10, reply, sizeof reply, &length) == PLIMSOLL_INVALID);
    assert(plimsoll_handle(controller, welcome, sizeof welcome, reply, sizeof reply, &length) == PLIMSOLL_NOT_A_REQUEST);
    assert(length == 0);

    PlimsollPins pins;
    assert(plimsoll_tick(controller, 0, 3, &pins) == PLIMSOLL_INVALID);
    assert(plimsoll_tick(controller, 0, PLIMSOLL_POWER_ON, NULL) == PLIMSOLL_NULL);
    assert(plimsoll_work(NULL) == PLIMSOLL_NULL);
    return 0;
}
