// A controller for 64 VMs, as one task among others in a BMC. The board_ functions are yours to write.

#include "plimsoll.h"

#define VMS 64

size_t board_receive(uint8_t *message, size_t size); // One whole, checked message, or 0. It does not wait.
void board_send(const uint8_t *message, size_t length);
uint32_t board_milliseconds(void);
bool board_power_good(void);
bool board_cpu_load(float *percent); // True when it has a new measurement of the host, as over PECI.
void board_set_pins(PlimsollPins pins);
bool board_yield(bool idle); // Runs fan control and the rest. False stops this task.

static _Alignas(PLIMSOLL_ALIGNMENT) uint8_t memory[PLIMSOLL_BASE_BYTES + VMS * PLIMSOLL_BYTES_PER_VM];
static uint8_t request[PLIMSOLL_MAX_MESSAGE], reply[PLIMSOLL_MAX_MESSAGE];

PlimsollStatus plimsoll_task(void) {
    Plimsoll *controller;
    PlimsollStatus status = plimsoll_init(memory, sizeof memory, VMS, &controller);
    if (status < 0)
        return status;

    uint32_t then = board_milliseconds();
    do {
        uint32_t now = board_milliseconds();
        PlimsollPins pins;
        plimsoll_tick(controller, now - then, board_power_good() ? PLIMSOLL_POWER_ON : PLIMSOLL_POWER_OFF, &pins);
        board_set_pins(pins);
        then = now;

        float percent;
        if (board_cpu_load(&percent))
            plimsoll_measure(controller, percent);

        size_t length = board_receive(request, sizeof request);
        if (length > 0 && plimsoll_handle(controller, request, length, reply, sizeof reply, &length) >= 0)
            board_send(reply, length);
    } while (board_yield(plimsoll_work(controller) == PLIMSOLL_OK));
    return PLIMSOLL_OK;
}
