// A controller for 64 VMs, as one task among others in a BMC. The board_ functions are yours to write.
// For the small library, which holds no VMs, compile it with -DSMALL.

#include "plimsoll.h"

#ifdef SMALL
#define VMS 0
#define BYTES PLIMSOLL_SMALL_BYTES
#else
#define VMS 64
#define BYTES (PLIMSOLL_BASE_BYTES + VMS * PLIMSOLL_BYTES_PER_VM)
#endif

size_t board_receive(uint8_t *message, size_t size); // One whole, checked message, or 0. It does not wait.
void board_send(const uint8_t *message, size_t length);
uint32_t board_milliseconds(void);
bool board_power_good(void);
bool board_cpu_load(float *percent); // True when it has a new measurement of the host, as over PECI.
uint32_t board_unix_seconds(void);
size_t board_load(uint8_t *bytes, size_t size); // What board_store was last given, also before a reset, or 0.
void board_store(const uint8_t *bytes, size_t length);
void board_set_pins(PlimsollPins pins);
bool board_yield(bool idle); // Runs fan control and the rest. False stops this task.

static _Alignas(PLIMSOLL_ALIGNMENT) uint8_t memory[BYTES];
static uint8_t saved[PLIMSOLL_MAX_SAVED];
static uint8_t request[PLIMSOLL_MAX_MESSAGE], reply[PLIMSOLL_MAX_MESSAGE];

PlimsollStatus plimsoll_task(void) {
    Plimsoll *controller;
    PlimsollStatus status = plimsoll_init(memory, sizeof memory, VMS, &controller);
    if (status < 0)
        return status;

    // A model that is missing, damaged or too old is left unused, and the host sends another.
    plimsoll_restore_watch(controller, saved, board_load(saved, sizeof saved), board_unix_seconds());
    uint32_t stored = plimsoll_watch_expires(controller);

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

        uint32_t expires = plimsoll_watch_expires(controller);
        if (expires != stored && plimsoll_save_watch(controller, saved, sizeof saved, &length) >= 0) {
            board_store(saved, length);
            stored = expires;
        }
    } while (board_yield(plimsoll_work(controller) == PLIMSOLL_OK));
    return PLIMSOLL_OK;
}
