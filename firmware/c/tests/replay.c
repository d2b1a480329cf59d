// Reads a transcript in the format of docs/link-vectors-1.txt, and prints it again with the library's own replies.

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plimsoll.h"

static void handle(Plimsoll *controller, char *hex) {
    uint8_t request[PLIMSOLL_MAX_MESSAGE], reply[PLIMSOLL_MAX_MESSAGE];
    size_t length = 0;
    while (*hex == ' ' && length < sizeof request)
        request[length++] = (uint8_t)strtoul(hex, &hex, 16);
    PlimsollStatus status = plimsoll_handle(controller, request, length, reply, sizeof reply, &length);
    assert(status >= 0 || status == PLIMSOLL_NOT_A_REQUEST);
    printf("<");
    for (size_t at = 0; at < length; at++)
        printf(" %02x", reply[at]);
    printf("\n");
}

int main(void) {
    Plimsoll *controller;
    void *memory = malloc(plimsoll_size(2));
    assert(plimsoll_init(memory, plimsoll_size(2), 2, &controller) == PLIMSOLL_OK);

    char line[4 * PLIMSOLL_MAX_MESSAGE], power[4];
    unsigned ms;
    while (fgets(line, sizeof line, stdin)) {
        if (line[0] == '<' || strncmp(line, "pins", 4) == 0)
            continue;
        fputs(line, stdout);
        if (line[0] == '>') {
            handle(controller, line + 1);
        } else if (strcmp(line, "work\n") == 0) {
            while (plimsoll_work(controller) == PLIMSOLL_MORE_WORK) {}
        } else if (sscanf(line, "tick %u %3s", &ms, power) == 2) {
            PlimsollPins pins;
            PlimsollPower level = strcmp(power, "on") == 0 ? PLIMSOLL_POWER_ON : PLIMSOLL_POWER_OFF;
            assert(plimsoll_tick(controller, ms, level, &pins) >= 0);
            printf("pins %d %d %d\n", pins.alert, pins.valid, pins.power_button);
        }
    }
    free(memory);
    return 0;
}
